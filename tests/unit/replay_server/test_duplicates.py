from hypothesis import given
from hypothesis import strategies as st

from replay_server.ingest.duplicates import DuplicateFilter


def accepted(arrivals):
    duplicates = DuplicateFilter()
    passed = []
    for writer, sequence_number in arrivals:
        if not duplicates.is_duplicate(writer, sequence_number):
            duplicates.record(writer, sequence_number)
            passed.append((writer, sequence_number))
    return passed


# Each turn, one writer goes back by some messages, and then sends the next one.
@given(turns=st.lists(st.tuples(st.integers(0, 2), st.just(0) | st.integers(0, 5)), max_size=40))
def test_any_schedule_of_resending_gives_each_message_once_and_in_order(turns):
    last_sent = {0: 0, 1: 0, 2: 0}
    arrivals = []
    for writer, going_back in turns:
        last_sent[writer] = max(last_sent[writer] - going_back, 0) + 1
        arrivals.append((writer, last_sent[writer]))

    assert accepted(arrivals) == list(dict.fromkeys(arrivals))


def test_heartbeats_always_pass_and_do_not_move_the_last_sequence():
    assert accepted([(1, 0), (1, 1), (1, 0), (1, 0), (1, 1)]) == [(1, 0), (1, 1), (1, 0), (1, 0)]


def test_a_number_that_jumps_ahead_passes_and_makes_those_before_it_duplicates():
    assert accepted([(1, 1), (1, 5), (1, 3), (1, 6)]) == [(1, 1), (1, 5), (1, 6)]
