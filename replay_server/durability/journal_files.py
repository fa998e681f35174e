"""The journal's files, and reading them without changing them. docs/formats.md has the format."""

import dataclasses
import re
import struct
import zlib
from collections.abc import Iterator
from pathlib import Path

from sluice_client.errors import ConfigError, DataError
from sluice_core.runs import storage

VERSION = 1
FOLDER = "journal"
INDEX = "index.json"

_MAGIC = b"SLCJ"
_HEAD = struct.Struct("<4sHIII")  # Magic, version, length, steps, and the message's CRC-32.
_HEAD_BYTES = _HEAD.size + 4  # The head has a CRC-32 of its own.

Marks = dict[int, tuple[int, int]]  # For each writer, its last sequence number and its steps.


@dataclasses.dataclass
class Segment:
    """What is known to be on the disk of one segment file."""

    name: str
    bytes: int = 0
    messages: int = 0
    steps: int = 0

    def count(self, message_bytes: int, steps: int) -> None:
        self.bytes += _HEAD_BYTES + message_bytes
        self.messages += 1
        self.steps += steps


@dataclasses.dataclass(frozen=True)
class Index:
    segments: list[Segment]
    marks: Marks
    growing: str | None  # The segment that may have more records than it is listed with.


@dataclasses.dataclass(frozen=True)
class Reading:
    """The intact records of one segment, and what is missing from it."""

    found: Segment
    records: list[tuple[memoryview, int]]  # Each message, and its steps.
    damage: str | None


def segment_name(number: int, revision: int = 0) -> str:
    return f"{number:08}-{revision}.segment"


def segment_order(name: str) -> tuple[int, int]:
    number, revision = name.removesuffix(".segment").split("-")
    return int(number), int(revision)


def record_head(message: bytes | memoryview, steps: int) -> bytes:
    head = _HEAD.pack(_MAGIC, VERSION, len(message), steps, zlib.crc32(message))
    return head + zlib.crc32(head).to_bytes(4, "little")


def write_index(folder: Path, index: Index) -> None:
    content = {
        "segments": [dataclasses.asdict(segment) for segment in index.segments],
        "marks": [[writer, *mark] for writer, mark in index.marks.items()],
        "growing": index.growing,
    }
    storage.write_record(folder / INDEX, VERSION, content)


def read_index(folder: Path) -> Index:
    content = storage.read_record(folder / INDEX, VERSION)
    marks = {writer: (sequence, steps) for writer, sequence, steps in content["marks"]}
    return Index([Segment(**entry) for entry in content["segments"]], marks, content["growing"])


def segment_files(folder: Path) -> list[str]:
    return [p.name for p in folder.glob("*") if re.fullmatch(r"\d+-\d+\.segment", p.name)]


def read_all(folder: Path, index: Index | None) -> Iterator[Reading]:
    """Each segment that is listed or present, oldest first, in its latest revision."""
    listed = {} if index is None else {segment.name: segment for segment in index.segments}
    names = sorted({*listed, *segment_files(folder)}, key=segment_order)
    for name in {segment_order(name)[0]: name for name in names}.values():
        # With no index, nothing says which bytes were promised, so all of them count.
        promised = None if index is None else listed.get(name, Segment(name))
        growing = index is None or name == index.growing or name not in listed
        yield _read_segment(folder / name, promised, growing)


def _read_segment(path: Path, promised: Segment | None, growing: bool) -> Reading:
    found, records = Segment(path.name), []
    try:
        data, problem = path.read_bytes(), None
    except FileNotFoundError:
        data, problem = b"", "is missing"
    except OSError as error:
        raise ConfigError(f"Cannot read {path}: {error.strerror}. Fix that, then retry.") from None
    synced = len(data) if promised is None else promised.bytes
    offset = 0
    while offset < (len(data) if growing else min(synced, len(data))):
        record = _record_at(data, offset, path)
        if record is not None:
            records.append(record)
            found.count(len(record[0]), record[1])
            offset += _HEAD_BYTES + len(record[0])
        elif offset >= synced:
            break  # A crash tore this write. Its writer still has it and all that follows.
        else:
            problem = problem or f"is damaged at byte {offset}"
            following = data.find(_MAGIC, offset + 1, synced)
            offset = synced if following < 0 else following
    if len(data) < synced and problem != "is missing":
        problem = f"is cut short, with {len(data)} of its {synced} bytes"
    if problem is None or (problem == "is missing" and not synced):
        return Reading(found, records, None)
    return Reading(found, records, f"{path} {problem}: {_loss(found, promised, data, synced)}")


def _loss(found: Segment, promised: Segment | None, data: bytes, synced: int) -> str:
    kept = f"{found.steps} steps in it are intact"
    if promised is None:
        return f"{synced - found.bytes} bytes are lost, and {kept}"
    messages, steps = promised.messages - found.messages, promised.steps - found.steps
    # Records beyond the last sync are counted as found, and were never promised.
    about = "at least " if len(data) > synced else ""
    return f"{about}{max(messages, 1)} messages with {max(steps, 0)} steps are lost, and {kept}"


def _record_at(data: bytes, offset: int, path: Path) -> tuple[memoryview, int] | None:
    head = data[offset : offset + _HEAD_BYTES]
    if len(head) < _HEAD_BYTES or zlib.crc32(head[:-4]).to_bytes(4, "little") != head[-4:]:
        return None
    magic, version, length, steps, checksum = _HEAD.unpack_from(head)
    if magic != _MAGIC:
        return None
    if version != VERSION:
        raise ConfigError(f"{path} has format {version}, and this release reads {VERSION}. "
                          "Upgrade Sluice.")  # fmt: skip
    message = memoryview(data)[offset + _HEAD_BYTES : offset + _HEAD_BYTES + length]
    return (message, steps) if len(message) == length and zlib.crc32(message) == checksum else None


def survey(folder: Path) -> tuple[list[Segment], int | None, list[str]]:
    """The intact segments, all steps ever journaled, and the damage. Safe on a live journal."""
    index, problems = None, []
    try:
        index = read_index(folder)
    except DataError as error:
        problems.append(str(error))
    segments = []
    for reading in read_all(folder, index):
        segments.append(reading.found)
        if reading.damage is not None and still_listed(folder, reading.found.name):
            problems.append(reading.damage)
    total = None if index is None else sum(steps for _, steps in index.marks.values())
    return segments, total, problems


def still_listed(folder: Path, name: str) -> bool:
    """A live server may have evicted a segment since the index was read."""
    try:
        return any(segment.name == name for segment in read_index(folder).segments)
    except DataError:
        return True
