from hypothesis import given
from hypothesis import strategies as st

from replay_server.durability.marks import PAGE_WRITERS, Mark, WriterMarks


def test_steps_are_counted_from_each_writers_highest_running_total():
    marks = WriterMarks()
    for writer, steps_so_far in [(1, 10), (2, 5), (1, 30), (1, 20), (2, 5)]:
        marks.record(writer, Mark(1, steps_so_far), message_steps=1)
    assert marks.total_steps == 35
    assert [marks.mark_of(writer).steps for writer in (1, 2, 3)] == [30, 5, 0]


def test_a_writer_that_is_present_is_never_forgotten():
    marks = WriterMarks(remembered_writers=1)
    for writer in range(1000):
        marks.record(writer, Mark(1, 1), message_steps=1)
        marks.fill_pages(present={0})
    assert marks.is_duplicate(0, 1) and not marks.is_duplicate(1, 1)


@given(crowds=st.lists(st.tuples(st.integers(0, 600), st.integers(0, 200)), max_size=6))
def test_a_mark_lasts_as_long_as_promised_and_the_marks_stay_bounded(crowds):
    marks = WriterMarks(remembered_writers=200)
    last_written = {}  # A writer's last number, and how many had left when it wrote.
    for first, count in crowds:
        for writer in range(first, first + count):
            number = last_written.get(writer, (0, 0))[0] + 1
            marks.record(writer, Mark(number, steps=number), message_steps=1)
            last_written[writer] = (number, marks.paged_writers)
        marks.fill_pages(present=())
        assert len(marks.recent) < PAGE_WRITERS and len(marks.page_numbers) <= 2
        for writer, (number, left_then) in last_written.items():
            assert marks.is_duplicate(writer, number) or marks.paged_writers - left_then >= 200
    assert marks.total_steps == sum(count for _, count in crowds)
