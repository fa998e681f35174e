"""What the parsers of a journal's folder make of any content, also with checksums that match."""

import json
import os
import zlib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from replay_server.durability import archive_files, journal_files, mark_files, records
from replay_server.durability.journal import Journal
from replay_server.durability.journal_files import INDEX, SPARE_INDEX, Index, Segment
from replay_server.durability.marks import Mark
from sluice_client.errors import ConfigError, DataError
from tests.support.fuzz import files, index, journal
from tests.support.fuzz.strategies import mutated

numbers = st.integers(0, (1 << 62) - 1)
ranges = st.builds(
    lambda start, count: range(start, start + count), st.integers(0, 1 << 61), st.integers(0, 900)
)
segment_names = st.builds(journal_files.segment_name, st.integers(0, 10**12), st.integers(0, 99))
indexes = st.builds(
    Index,
    segments=st.lists(st.builds(Segment, segment_names, numbers, numbers, numbers), max_size=3),
    marks=st.dictionaries(numbers, st.builds(Mark, numbers, numbers), max_size=3),
    growing=st.none() | segment_names,
    capacity_steps=st.none() | numbers,
    mark_pages=ranges,
    total_steps=st.none() | numbers,
    first_segment=numbers,
    archive_files=ranges,
)


@pytest.fixture(autouse=True)
def _skip_syncs(monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)


def framed(payload, steps=1):
    return records.head(payload, steps) + payload


def with_keys(name, **changes):
    """One of the sound journal's JSON files with other values, and a checksum that matches."""
    content = json.loads(files.without_digest(index.sound_files()[name])) | changes
    return {name: files.with_digest(json.dumps(content))}


def restored_steps(folder):
    with Journal(folder, capacity_steps=1000) as restoring:
        messages = list(restoring.restore())
        return 4 * len(messages) + restoring.archive.size.steps


@given(st.lists(st.tuples(st.binary(max_size=40), st.integers(0, (1 << 32) - 1)), max_size=5))
def test_records_come_back_as_they_were_written(tmp_path, written):
    data = b"".join(framed(*record) for record in written)
    assert records.scan(data, len(data), len(data), tmp_path) == (written, None)


@given(st.lists(st.binary(max_size=20), min_size=1, max_size=5), st.data())
def test_an_altered_byte_costs_only_its_record(tmp_path, payloads, data):
    parts = [bytearray(framed(payload)) for payload in payloads]
    damaged = data.draw(st.integers(0, len(parts) - 1))
    at = data.draw(st.integers(0, len(parts[damaged]) - 1))
    parts[damaged][at] ^= data.draw(st.integers(1, 255))
    content = b"".join(parts)
    intact, first_damaged_byte = records.scan(content, len(content), len(content), tmp_path)
    assert [record.payload for record in intact] == payloads[:damaged] + payloads[damaged + 1 :]
    assert first_damaged_byte == sum(map(len, parts[:damaged]))


@settings(max_examples=100)
@given(mutated(journal.seeds()))
def test_any_segment_is_restored_as_far_as_it_is_intact_or_is_refused(tmp_path, data):
    journal.check(data, tmp_path)


def test_a_record_inside_a_damaged_one_is_not_taken_for_a_record(tmp_path):
    data = framed(framed(b"a user's row") + b"!")[:-1] + b"?" + framed(b"next")
    assert records.scan(data, len(data), len(data), tmp_path) == ([(b"next", 1)], 0)


def test_heads_that_overlap_do_not_have_the_same_bytes_checked_again(tmp_path, monkeypatch):
    data = records.head(bytes(10_000), steps=1) * 1000
    checked_sizes = []
    crc32 = zlib.crc32
    monkeypatch.setattr(zlib, "crc32", lambda part: checked_sizes.append(len(part)) or crc32(part))
    assert records.scan(data, len(data), len(data), tmp_path) == ([], 0)
    assert sum(checked_sizes) <= len(data)


@settings(max_examples=50)
@given(indexes)
def test_an_index_comes_back_as_it_was_written(tmp_path, written):
    journal_files.write_index(tmp_path, written)
    assert journal_files.read_index(tmp_path) == written


@pytest.mark.parametrize("seed", index.seeds(), ids=[*index.NAMES, "blocks without an index"])
@settings(max_examples=50)
@given(data=st.data())
def test_any_index_page_or_archive_file_gives_sound_rows_or_is_refused(tmp_path, seed, data):
    index.check(data.draw(mutated([seed])), tmp_path)


@pytest.mark.parametrize(
    "changes",
    [
        {"archive_files": [0, 1 << 61]},
        {"mark_pages": [0, 1 << 61]},
        {"archive_files": [5, 0]},
        {"mark_pages": [5, 0]},
        {"marks": [[1, 2]]},
        {"segments": [{"name": "00000000-0.segment", "bytes": -1}]},
        {"segments": [{"name": "../run.json"}]},
        {"segments": [{"name": "9" * 5000 + "-0.segment"}]},
    ],
    ids=lambda changes: str(changes)[:60],
)
def test_an_impossible_index_is_damage_that_costs_no_row(tmp_path, changes):
    for changed in (with_keys(INDEX, **changes), with_keys(SPARE_INDEX, **changes) | {INDEX: None}):
        folder = index.folder_with(tmp_path, changed)
        with pytest.raises(DataError, match="is malformed"):
            journal_files.read_index(folder, next(iter(changed)))
        assert journal_files.survey(folder).problems
        assert restored_steps(folder) == 6
        assert journal_files.survey(folder).problems == []


@pytest.mark.parametrize("name", ["99999999999.index", "marks-99999999999.json", "7.index"])
def test_a_stray_file_does_not_stretch_what_stands_in_for_a_lost_index(tmp_path, name):
    folder = index.folder_with(tmp_path, {INDEX: None, SPARE_INDEX: None, name: b""})
    stand_in = journal_files.stand_in_for_index(folder)
    assert stand_in.archive_files == stand_in.mark_pages == range(1)
    assert restored_steps(folder) == 6


def test_a_listed_segment_that_had_no_records_may_be_missing(tmp_path):
    segments = [{"name": "00000000-0.segment", "bytes": 0}]
    changed = with_keys(INDEX, segments=segments) | {"00000000-0.segment": None}
    assert restored_steps(index.folder_with(tmp_path, changed)) == 2


@pytest.mark.parametrize(
    "rest", ["", ',"marks":[true]', ',"marks":[[1,2]]', ',"marks":[[1,2,"3"]]']
)
def test_a_malformed_page_of_marks_is_damage(tmp_path, rest):
    page = files.with_digest('{"version":1' + rest + "}")
    folder = index.folder_with(tmp_path, {"marks-00000000.json": page})
    with pytest.raises(DataError, match="is malformed"):
        mark_files.read_page(folder, 0)
    assert restored_steps(folder) == 6


def test_an_index_of_a_later_release_is_refused_and_not_taken_for_damage(tmp_path):
    with pytest.raises(ConfigError, match="Upgrade Sluice"):
        restored_steps(index.folder_with(tmp_path, with_keys(INDEX, version=3)))


def test_missing_files_of_the_archive_are_named(tmp_path):
    folder = index.folder_with(tmp_path, with_keys(INDEX, archive_files=[0, 2]))
    missing = archive_files.path_of(folder, 1, archive_files.BLOCKS)
    assert f"{missing} is missing" in "".join(journal_files.survey(folder).problems)
    assert restored_steps(folder) == 6
