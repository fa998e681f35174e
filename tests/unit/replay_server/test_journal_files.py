import itertools
import zlib

import pytest

from replay_server.durability import journal_files, records
from replay_server.durability.journal import Journal
from replay_server.durability.journal_files import Index, Segment
from replay_server.durability.marks import Mark
from sluice_client.errors import ConfigError

HEAD_BYTES = 22


def restore(folder):
    with Journal(folder, 10**6) as journal:
        return [saved.data for saved in journal.restore()]


def write(folder, messages, capacity_steps=10**6, marks=None):
    """Journals messages of ten steps each, and returns the path of the first segment."""
    with Journal(folder, capacity_steps) as journal:
        list(journal.restore())
        for data in messages:
            journal.append(data, steps=10)
        for writer, mark in (marks or {}).items():
            journal.marks.record(writer, mark, message_steps=10)
        journal.sync(present=())
    return min(folder.glob("*.segment"))


def record(message):
    return records.head(message, 1) + message


def record_ends(messages):
    return list(itertools.accumulate(HEAD_BYTES + len(message) for message in messages))


def test_a_records_head_has_the_documented_bytes():
    fields = b"SLCJ\1\0" + b"\3\0\0\0" + b"\7\0\0\0" + zlib.crc32(b"abc").to_bytes(4, "little")
    assert records.head(b"abc", 7) == fields + zlib.crc32(fields).to_bytes(4, "little")


def test_a_write_torn_by_a_crash_is_not_damage_and_nothing_after_it_counts(tmp_path, caplog):
    path = write(tmp_path / "journal", [b"synced"])
    with path.open("ab") as file:
        file.write(record(b"whole") + record(b"torn")[:-1] + b"?" + record(b"after"))
    for _ in range(2):
        assert restore(tmp_path / "journal") == [b"synced", b"whole"]
    assert "damaged" not in caplog.text


def test_records_behind_a_tear_do_not_come_back_if_the_index_is_lost_later(tmp_path):
    folder = tmp_path / "journal"
    path = write(folder, [b"synced"])
    with path.open("ab") as file:
        file.write(bytes(len(record(b"first"))) + record(b"second"))
    write(folder, [b"first", b"second"])
    (folder / journal_files.INDEX).unlink()
    assert restore(folder) == [b"synced", b"first", b"second"]


@pytest.mark.parametrize("is_listed", [True, False])
def test_a_tail_that_was_not_synced_may_end_at_any_byte(tmp_path, is_listed):
    messages = [b"first", b"", b"SLCJ\1\0 third"]
    data = b"".join(map(record, messages))
    name = journal_files.segment_name(0)
    index = Index([Segment(name)], {}, growing=name) if is_listed else Index([], {}, growing=None)
    for length in range(len(data) + 1):
        (tmp_path / name).write_bytes(data[:length])
        [contents] = journal_files.read_all(tmp_path, index)
        whole = sum(end <= length for end in record_ends(messages))
        assert [bytes(found.payload) for found in contents.records] == messages[:whole]
        assert contents.damage is None


def test_records_past_the_listed_end_of_a_finished_segment_do_not_count(tmp_path):
    segment = Segment(journal_files.segment_name(0))
    segment.count_record(len(b"listed"), steps=1)
    (tmp_path / segment.name).write_bytes(record(b"listed") + record(b"stray"))
    [contents] = journal_files.read_all(tmp_path, Index([segment], {}, growing=None))
    assert (contents.found, contents.damage) == (segment, None)


def test_without_an_index_a_torn_tail_counts_as_damage(tmp_path):
    (tmp_path / journal_files.segment_name(0)).write_bytes(record(b"whole") + record(b"torn")[:-1])
    [contents] = journal_files.read_all(tmp_path, index=None)
    assert contents.damage.endswith("at byte 27: 25 bytes are lost, and 1 steps in it are intact")


def test_only_the_latest_revision_of_each_segment_is_read(tmp_path):
    for number, revision in [(1, 0), (0, 10), (0, 9)]:
        path = tmp_path / journal_files.segment_name(number, revision)
        path.write_bytes(record(b"message"))
    names = [contents.found.name for contents in journal_files.read_all(tmp_path, index=None)]
    assert names == ["00000000-10.segment", "00000001-0.segment"]


def test_a_record_of_a_later_release_is_refused_and_not_taken_for_damage(tmp_path):
    fields = b"SLCJ\2\0" + bytes(12)
    head = fields + zlib.crc32(fields).to_bytes(4, "little")
    (tmp_path / journal_files.segment_name(0)).write_bytes(head)
    with pytest.raises(ConfigError, match="Upgrade Sluice"):
        list(journal_files.read_all(tmp_path, index=None))


def test_the_journal_keeps_just_the_capacity_and_the_marks_count_what_it_evicted(tmp_path):
    folder = tmp_path / "journal"
    write(folder, [b"1", b"2", b"3", b"4", b"5"], capacity_steps=30, marks={7: Mark(5, 50)})
    survey = journal_files.survey(folder)
    assert (survey.total_steps, survey.problems) == (50, [])
    with Journal(folder, 30) as journal:
        assert [saved.data for saved in journal.restore()] == [b"3", b"4", b"5"]
        assert journal.marks.mark_of(7) == Mark(sequence_number=5, steps=50)
