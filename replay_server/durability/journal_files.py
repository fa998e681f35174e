"""The format of the journal's files, and functions that read them without changing them.

The journal is the log of the messages that writers have sent. It is a folder of segments and an
index. A segment is a series of records, each a message behind a head with checksums. The index
says how much of each segment has been synced, which tells a write that a crash interrupted, and
that is harmless, from later damage. docs/formats.md has the details.
"""

import contextlib
import dataclasses
import re
import struct
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from sluice_client.errors import ConfigError, DataError
from sluice_core.runs import storage

from . import mark_files
from .marks import Marks

VERSION = 1
FOLDER = "journal"
INDEX = "index.json"

_MAGIC = b"SLCJ"
_HEAD_FIELDS = struct.Struct("<4sHIII")  # Magic, version, length, steps, and the message's CRC-32.
_CRC_BYTES = 4
_HEAD_BYTES = _HEAD_FIELDS.size + _CRC_BYTES  # The head ends with a CRC-32 of its own.
_SEGMENT_NAME = re.compile(r"\d+-\d+\.segment")


class Record(NamedTuple):
    """One message in a segment, and how many steps it has."""

    message: memoryview
    steps: int


@dataclasses.dataclass
class Segment:
    """The name of one segment file, and the size of its records. The index stores these fields."""

    name: str
    bytes: int = 0
    messages: int = 0
    steps: int = 0

    def count_record(self, message_bytes: int, steps: int) -> None:
        """Adds one record to the totals."""
        self.bytes += _HEAD_BYTES + message_bytes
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
        first_segment: Segments with lower numbers have been cleared, even if a file is left.
    """

    segments: list[Segment]
    marks: Marks
    growing: str | None
    capacity_steps: int | None = None
    mark_pages: range = range(0)
    total_steps: int | None = None
    first_segment: int = 0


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
    """

    segments: list[Segment]
    total_steps: int | None
    problems: list[str]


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


def record_head(message: bytes | memoryview, steps: int) -> bytes:
    """The bytes that go before a message in a segment."""
    fields = _HEAD_FIELDS.pack(_MAGIC, VERSION, len(message), steps, zlib.crc32(message))
    return fields + _crc_bytes(fields)


def write_index(folder: Path, index: Index) -> None:
    """Replaces the index atomically, and blocks until it is on the disk."""
    content = {
        "segments": [dataclasses.asdict(segment) for segment in index.segments],
        "marks": mark_files.to_json(index.marks),
        "growing": index.growing,
        "capacity_steps": index.capacity_steps,
        "mark_pages": [index.mark_pages.start, index.mark_pages.stop],
        "total_steps": index.total_steps,
        "first_segment": index.first_segment,
    }
    storage.write_record(folder / INDEX, VERSION, content)


def read_index(folder: Path) -> Index:
    """Reads the index. Raises `DataError` if it is missing or damaged."""
    content = storage.read_record(folder / INDEX, VERSION)
    return Index(
        segments=[Segment(**entry) for entry in content["segments"]],
        marks=mark_files.from_json(content["marks"]),
        growing=content["growing"],
        capacity_steps=content.get("capacity_steps"),
        mark_pages=range(*content.get("mark_pages", [0, 0])),
        total_steps=content.get("total_steps"),
        first_segment=content.get("first_segment", 0),
    )


def read_all(folder: Path, index: Index | None) -> Iterator[SegmentContents]:
    """Reads each segment that is listed or present, oldest first, in its latest revision.

    Raises:
        ConfigError: A segment cannot be read, or is from a later release.
    """
    listed = {} if index is None else {segment.name: segment for segment in index.segments}
    latest_names = {}
    for name in sorted({*listed, *segment_files(folder)}, key=parse_segment_name):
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
    if index is None:
        return Survey(segments, None, problems)
    problems += _damage_to_pages(folder, index.mark_pages)
    total_steps = index.total_steps
    if total_steps is None:
        total_steps = sum(mark.steps for mark in index.marks.values())
    return Survey(segments, total_steps, problems)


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
    records, first_damaged_byte = _scan(data, end, synced_bytes, path)
    found = Segment(path.name)
    for record in records:
        found.count_record(len(record.message), record.steps)

    if is_missing and synced_bytes:
        problem = "is missing"
    elif len(data) < synced_bytes:
        problem = f"is cut short, with {len(data)} of its {synced_bytes} bytes"
    elif first_damaged_byte is not None:
        problem = f"is damaged at byte {first_damaged_byte}"
    else:
        return SegmentContents(found, records, damage=None)
    loss = _describe_loss(found, synced, file_bytes=len(data))
    return SegmentContents(found, records, damage=f"{path} {problem}: {loss}")


def _scan(data: bytes, end: int, synced_bytes: int, path: Path) -> tuple[list[Record], int | None]:
    """The intact records that start before `end`, and where the synced bytes are first damaged."""
    records = []
    first_damaged_byte = None
    offset = 0
    while offset < end:
        record = _record_at(data, offset, path)
        if record is not None:
            records.append(record)
            offset += _HEAD_BYTES + len(record.message)
        elif offset >= synced_bytes:
            break  # A crash tore this write. Its writer still has it and all that follows.
        else:
            if first_damaged_byte is None:
                first_damaged_byte = offset
            next_head = data.find(_MAGIC, offset + 1, synced_bytes)
            offset = synced_bytes if next_head < 0 else next_head
    return records, first_damaged_byte


def _record_at(data: bytes, offset: int, path: Path) -> Record | None:
    """The record that starts at `offset`, or None if no intact one does."""
    head = data[offset : offset + _HEAD_BYTES]
    if len(head) < _HEAD_BYTES or _crc_bytes(head[:-_CRC_BYTES]) != head[-_CRC_BYTES:]:
        return None
    magic, version, length, steps, checksum = _HEAD_FIELDS.unpack_from(head)
    if magic != _MAGIC:
        return None
    if version != VERSION:
        raise ConfigError(
            f"{path} has format {version}, and this release reads {VERSION}. Upgrade Sluice."
        )
    start = offset + _HEAD_BYTES
    message = memoryview(data)[start : start + length]
    if len(message) != length or zlib.crc32(message) != checksum:
        return None
    return Record(message, steps)


def _describe_loss(found: Segment, synced: Segment | None, file_bytes: int) -> str:
    kept = f"{found.steps} steps in it are intact"
    if synced is None:
        return f"{file_bytes - found.bytes} bytes are lost, and {kept}"
    lost_messages = max(synced.messages - found.messages, 1)
    lost_steps = max(synced.steps - found.steps, 0)
    # Records beyond the last sync are counted as found, though the index does not count them.
    qualifier = "at least " if file_bytes > synced.bytes else ""
    return f"{qualifier}{lost_messages} messages with {lost_steps} steps are lost, and {kept}"


def _crc_bytes(data: bytes) -> bytes:
    return zlib.crc32(data).to_bytes(_CRC_BYTES, "little")
