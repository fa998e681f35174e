"""The format of the journal's files, and functions that read them without changing them.

The journal is the log of the messages that writers have sent. It is a folder of segments and an
index. A segment is a series of records, each a message behind a head with checksums. The index
says how much of each segment has been synced, which tells a write that a crash interrupted, and
that is harmless, from later damage. The rows from before the first segment may be in the archive
(`archive_files.py`), in the same folder. docs/formats.md has the details.
"""

import bisect
import contextlib
import dataclasses
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import msgspec

from sluice_client.errors import ConfigError, DataError
from sluice_core.runs import storage

from . import archive_files, mark_files, records
from .mark_files import Number
from .marks import Marks
from .records import Record

VERSION = 2  # Of the index. Version 1 had no archive.
FOLDER = "journal"
INDEX = "index.json"
# A copy, for a journal with an archive, whose files do not say which messages they stand for.
SPARE_INDEX = "index-spare.json"

_SEGMENT_NAME = re.compile(r"[0-9]{1,18}-[0-9]{1,18}\.segment")
# Each missing page, or file of the archive, is looked for and reported, so a range has few of them.
_MOST_MISSING_FILES = 4096


@dataclasses.dataclass
class Segment:
    """The name of one segment file, and the size of its records. The index stores these fields."""

    name: str
    bytes: Number = 0
    messages: Number = 0
    steps: Number = 0

    def count_record(self, message_bytes: int, steps: int) -> None:
        """Adds one record to the totals."""
        self.bytes += records.HEAD_BYTES + message_bytes
        self.messages += 1
        self.steps += steps


@dataclasses.dataclass(frozen=True)
class Index:
    """What the journal held when it was last synced.

    Attributes:
        segments: Its segments, oldest first.
        marks: How far each recent writer had got. Those of earlier writers are in pages.
        growing: The name of the segment that may have more records than it is listed with.
        capacity_steps: The capacity with which steps were last written, or None if it is not
            known. `sluice_core/runs/saved_capacity.py` reads this too.
        mark_pages: The numbers of the pages of marks (`mark_files.py`).
        total_steps: All steps that were ever journaled, or None if `marks` has them all.
        first_segment: Segments with lower numbers have been cleared, archived or evicted, even if a
            file is left.
        archive_files: The numbers of the archive's files. Any others are left over.
    """

    segments: list[Segment]
    marks: Marks
    growing: str | None
    capacity_steps: int | None = None
    mark_pages: range = range(0)
    total_steps: int | None = None
    first_segment: int = 0
    archive_files: range = range(0)


class _IndexContent(msgspec.Struct):
    """An `Index` as it is stored. Release 0.1.0 wrote only the keys that have no default."""

    segments: list[Segment]
    marks: list[list[Number]]
    growing: str | None
    capacity_steps: Number | None = None
    mark_pages: tuple[Number, Number] = (0, 0)
    total_steps: Number | None = None
    first_segment: Number = 0
    archive_files: tuple[Number, Number] = (0, 0)


@dataclasses.dataclass(frozen=True)
class SegmentContents:
    """What one segment file was found to hold.

    Attributes:
        found: The segment's name, with the totals of its intact records.
        records: Those records, in order.
        damage: What is wrong and how much is lost, in words, or None.
    """

    found: Segment
    records: list[Record]
    damage: str | None


class Survey(NamedTuple):
    """The result of checking a whole journal.

    Attributes:
        segments: Each segment, with the totals of its intact records.
        total_steps: All steps that were ever journaled, or None if the index is damaged.
        problems: Each piece of damage, in words.
        archived: The totals of the archive's intact blocks.
    """

    segments: list[Segment]
    total_steps: int | None
    problems: list[str]
    archived: archive_files.Size = archive_files.Size()


def segment_name(number: int, revision: int = 0) -> str:
    """The name of a segment's file. The repaired copy of a damaged one has the next revision."""
    return f"{number:08}-{revision}.segment"


def parse_segment_name(name: str) -> tuple[int, int]:
    """The number and the revision in the name of a segment's file."""
    number, revision = name.removesuffix(".segment").split("-")
    return int(number), int(revision)


def segment_files(folder: Path) -> list[str]:
    """The names of the segment files in a folder, in no order."""
    return [path.name for path in folder.glob("*") if _SEGMENT_NAME.fullmatch(path.name)]


def write_index(folder: Path, index: Index, name: str = INDEX) -> None:
    """Replaces the index, or its spare, atomically, and blocks until it is on the disk."""
    content = _IndexContent(
        segments=index.segments,
        marks=mark_files.to_json(index.marks),
        growing=index.growing,
        capacity_steps=index.capacity_steps,
        mark_pages=(index.mark_pages.start, index.mark_pages.stop),
        total_steps=index.total_steps,
        first_segment=index.first_segment,
        archive_files=(index.archive_files.start, index.archive_files.stop),
    )
    storage.write_record(folder / name, VERSION, msgspec.to_builtins(content))


def read_index(folder: Path, name: str = INDEX) -> Index:
    """Reads the index, or its spare.

    Raises:
        DataError: It is missing or damaged.
        ConfigError: It is from a later release.
    """
    path = folder / name
    record = storage.read_record(path, VERSION, earliest_version=1)
    try:
        content = msgspec.convert(record, _IndexContent)
        marks = mark_files.from_json(content.marks)
        if not all(_SEGMENT_NAME.fullmatch(segment.name) for segment in content.segments):
            raise DataError("it lists a file that is not a segment")
        _check_range(content.mark_pages, lambda: mark_files.saved_pages(folder))
        _check_range(
            content.archive_files, lambda: archive_files.saved_numbers(folder, archive_files.BLOCKS)
        )
    except ValueError as error:
        raise DataError(f"{path} is malformed: {error}") from None
    return Index(
        segments=content.segments,
        marks=marks,
        growing=content.growing,
        capacity_steps=content.capacity_steps,
        mark_pages=range(*content.mark_pages),
        total_steps=content.total_steps,
        first_segment=content.first_segment,
        archive_files=range(*content.archive_files),
    )


def _check_range(bounds: tuple[int, int], list_saved: Callable[[], list[int]]) -> None:
    """Raises `DataError` if a range of files is reversed, or far longer than those saved."""
    start, stop = bounds
    if start > stop:
        raise DataError(f"it lists the files from {start} back to {stop}")
    if stop - start <= _MOST_MISSING_FILES:
        return
    missing = stop - start - sum(start <= number < stop for number in list_saved())
    if missing > _MOST_MISSING_FILES:
        raise DataError(f"it lists {missing} files that the folder does not have")


def stand_in_for_index(folder: Path) -> Index:
    """What can be known of a journal whose index is damaged. It lists no segments."""
    try:
        index = read_index(folder, SPARE_INDEX)
    except DataError:
        pages = mark_files.saved_pages(folder)
        return Index(
            segments=[],
            marks={},
            growing=None,
            mark_pages=_span(pages),
            archive_files=_span(archive_files.saved_numbers(folder, archive_files.INDEX)),
        )
    # The oldest files may have been evicted since the spare was written.
    saved = archive_files.saved_numbers(folder, archive_files.BLOCKS)
    kept = [number for number in saved if number in index.archive_files]
    stop = index.archive_files.stop
    return dataclasses.replace(
        index, segments=[], growing=None, archive_files=range(min(kept, default=stop), stop)
    )


def _span(sorted_numbers: list[int]) -> range:
    """The range with the most of these files. A stray one, far from the others, is left out."""
    missing_before = [number - position for position, number in enumerate(sorted_numbers)]
    most_files = 0
    span = range(0)
    for first, missing in enumerate(missing_before):
        end = bisect.bisect_right(missing_before, missing + _MOST_MISSING_FILES)
        if end - first > most_files:
            most_files = end - first
            span = range(sorted_numbers[first], sorted_numbers[end - 1] + 1)
    return span


def read_all(folder: Path, index: Index | None) -> Iterator[SegmentContents]:
    """Reads each segment that is listed or present, oldest first, in its latest revision.

    Raises:
        ConfigError: A segment cannot be read, or is from a later release.
    """
    listed = {} if index is None else {segment.name: segment for segment in index.segments}
    latest_names = {}
    expected = [name for name, segment in listed.items() if segment.bytes]
    for name in sorted({*expected, *segment_files(folder)}, key=parse_segment_name):
        number, _ = parse_segment_name(name)
        if index is None or number >= index.first_segment:
            latest_names[number] = name
    for name in latest_names.values():
        if index is None:
            yield _read_segment(folder / name, synced=None, may_have_grown=True)
        elif name in listed:
            yield _read_segment(folder / name, listed[name], may_have_grown=name == index.growing)
        else:  # It was begun after the last sync.
            yield _read_segment(folder / name, Segment(name), may_have_grown=True)


def survey(folder: Path) -> Survey:
    """Checks every checksum of a journal, which a live server may be writing."""
    problems = []
    try:
        index = read_index(folder)
    except DataError as error:
        index = None
        problems.append(str(error))
    segments = []
    for contents in read_all(folder, index):
        segments.append(contents.found)
        if contents.damage is not None and still_listed(folder, contents.found.name):
            problems.append(contents.damage)
    archived = _survey_archive(folder, index or stand_in_for_index(folder), problems)
    if index is None:
        return Survey(segments, None, problems, archived)
    problems += _damage_to_pages(folder, index.mark_pages)
    total_steps = index.total_steps
    if total_steps is None:
        total_steps = sum(mark.steps for mark in index.marks.values())
    return Survey(segments, total_steps, problems, archived)


def _survey_archive(folder: Path, index: Index, problems: list[str]) -> archive_files.Size:
    """Returns the totals of the archive's intact blocks, and adds any damage to `problems`."""
    sizes = []
    for number in index.archive_files:
        contents = archive_files.read_file(folder, number)
        sizes.append(archive_files.Size.of(contents.found.entries))
        if contents.damage and is_still_archived(folder, number):
            problems += contents.damage
    if (folder / SPARE_INDEX).exists():
        try:
            read_index(folder, SPARE_INDEX)
        except DataError as error:
            problems.append(str(error))
    return archive_files.Size.total(sizes)


def is_still_archived(folder: Path, number: int) -> bool:
    """Whether the index lists a file of the archive, or is too damaged to say.

    A file that seems to be missing may only have been evicted by a live server meanwhile.
    """
    try:
        return number in read_index(folder).archive_files
    except DataError:
        return True


def _damage_to_pages(folder: Path, numbers: range) -> Iterator[str]:
    for number in numbers:
        try:
            mark_files.read_page(folder, number)
        except DataError as error:
            with contextlib.suppress(DataError):
                if number not in read_index(folder).mark_pages:
                    continue  # A live server has just forgotten it.
            yield str(error)


def still_listed(folder: Path, name: str) -> bool:
    """Whether the index lists a segment, or is too damaged to say.

    A segment that seems to be missing may only have been evicted by a live server meanwhile.
    """
    try:
        return any(segment.name == name for segment in read_index(folder).segments)
    except DataError:
        return True


def _read_segment(path: Path, synced: Segment | None, *, may_have_grown: bool) -> SegmentContents:
    """Reads a segment, and compares it with `synced`, its entry in the index if there is one."""
    is_missing = False
    try:
        data = path.read_bytes()
    except FileNotFoundError:
        data = b""
        is_missing = True
    except OSError as error:
        raise ConfigError(f"Cannot read {path}: {error.strerror}. Fix that, then retry.") from None
    # With no index, nothing says which bytes were synced, so all of them count.
    synced_bytes = len(data) if synced is None else synced.bytes
    end = len(data) if may_have_grown else min(synced_bytes, len(data))
    intact, first_damaged_byte = records.scan(data, end, synced_bytes, path)
    found = Segment(path.name)
    for record in intact:
        found.count_record(len(record.payload), record.steps)

    if is_missing and synced_bytes:
        problem = "is missing"
    elif len(data) < synced_bytes:
        problem = f"is cut short, with {len(data)} of its {synced_bytes} bytes"
    elif first_damaged_byte is not None:
        problem = f"is damaged at byte {first_damaged_byte}"
    else:
        return SegmentContents(found, intact, damage=None)
    loss = _describe_loss(found, synced, file_bytes=len(data))
    return SegmentContents(found, intact, damage=f"{path} {problem}: {loss}")


def _describe_loss(found: Segment, synced: Segment | None, file_bytes: int) -> str:
    kept = f"{found.steps} steps in it are intact"
    if synced is None:
        return f"{file_bytes - found.bytes} bytes are lost, and {kept}"
    lost_messages = max(synced.messages - found.messages, 1)
    lost_steps = max(synced.steps - found.steps, 0)
    # Records beyond the last sync are counted as found, though the index does not count them.
    qualifier = "at least " if file_bytes > synced.bytes else ""
    return f"{qualifier}{lost_messages} messages with {lost_steps} steps are lost, and {kept}"
