"""The format of the archive's files, and functions that read them without changing them.

The archive holds the blocks of a buffer on disk. A block is a run of one environment's rows (time
steps), behind a few context rows that repeat the end of the block before. Each `.blocks` file is a
series of records (`records.py`): a description of the blocks' format, and then one for each block.
The `.index` file beside it repeats what those records say about their blocks, so that a start need
not read them. docs/formats.md has the details.
"""

import errno
import functools
import os
import re
import struct
from pathlib import Path
from typing import Annotated, NamedTuple, Self

import msgspec
import numpy as np

from sluice_client.errors import ConfigError, DataError
from sluice_client.wire import message
from sluice_client.wire.blocks import BlockFormat
from sluice_client.wire.priorities import check_given as check_given_priorities

from . import records

VERSION = 1
BLOCKS = ".blocks"
INDEX = ".index"
PRIORITY = np.dtype("<f4")

_NUMBER_IN_NAME = re.compile("[0-9]{8}|[1-9][0-9]{8,17}")  # Just as `path_of` writes it.
_NUMBER_LIMIT = 1 << 62  # Adding to a smaller offset or arrival number cannot overflow.


class Entry(NamedTuple):
    """What the archive knows of a block without reading it.

    Attributes:
        source: The writer and the environment, as `source_id` joins them.
        first: The number of the first row that it owns, among that environment's rows.
        last: The number of the last.
        context_rows: How many rows of its context are not padding.
        steps: How many of its own rows are steps, and not resets.
        first_arrival: The place of its first own row among all the rows that the buffer has had.
        arrived_rows: How many rows the buffer had had when it got the block.
        priority_count: One for each row, context included, or 0 if its writer gave no priority.
        file: The number of the file that has its record.
        offset: Where that record starts.
        bytes: The record's size, with its head.
    """

    source: int
    first: int
    last: int
    context_rows: int
    steps: int
    first_arrival: int
    arrived_rows: int
    priority_count: int
    file: int = 0
    offset: int = 0
    bytes: int = 0


ENTRY = np.dtype([(name, "<i8") for name in Entry._fields])
_ENTRY = struct.Struct(f"<{len(Entry._fields)}q")


class SavedBlock(NamedTuple):
    """A block as the archive holds it.

    Attributes:
        entry: Says which rows it has, and where it is.
        priorities: Those that its writer gave, with NaN for a row that has none.
        chunk: Its compressed columns, as a serialized Reverb chunk with no key.
    """

    entry: Entry
    priorities: np.ndarray
    chunk: bytes | memoryview


class FileIndex(NamedTuple):
    """Lists the blocks of one file.

    Attributes:
        block_format: Their format. It is None only if damage has left nothing that says.
        entries: An array of `ENTRY`, in the file's order.
        priorities: Those of all the blocks, one after another.
    """

    block_format: BlockFormat | None
    entries: np.ndarray
    priorities: np.ndarray


class FileContents(NamedTuple):
    """What one file was found to hold: an index of its intact blocks, those, and any damage."""

    found: FileIndex
    blocks: list[SavedBlock]
    damage: list[str]


class Size(NamedTuple):
    """The totals of some blocks."""

    steps: int = 0
    bytes: int = 0

    @classmethod
    def of(cls, entries: np.ndarray) -> Self:
        """Adds up an array of `ENTRY`."""
        return cls(int(entries["steps"].sum()), int(entries["bytes"].sum()))

    @classmethod
    def total(cls, sizes: list[Self]) -> Self:
        """Adds up several sizes."""
        return cls(sum(size.steps for size in sizes), sum(size.bytes for size in sizes))


_Rows = Annotated[int, msgspec.Meta(ge=0, le=message.MAX_MESSAGE_BYTES)]


class _Versioned(msgspec.Struct):
    version: int


class _Description(_Versioned):
    """The first record of either kind of file, in JSON."""

    layout: msgspec.Raw
    context: _Rows
    length: _Rows
    frame_stack: _Rows


@functools.lru_cache(maxsize=4096)  # Making a path takes as long as reading a small block.
def path_of(folder: Path, number: int, suffix: str) -> Path:
    """The path of a file of the archive. `suffix` is `BLOCKS` or `INDEX`."""
    return folder / f"{number:08}{suffix}"


def saved_numbers(folder: Path, suffix: str) -> list[int]:
    """The numbers of the files of one kind that a folder has, in order."""
    names = (path.stem for path in folder.glob(f"*{suffix}"))
    return sorted(int(name) for name in names if _NUMBER_IN_NAME.fullmatch(name))


def encode_description(block_format: BlockFormat) -> bytes:
    """Returns the record with which a file of such blocks starts."""
    description = _Description(
        version=VERSION,
        layout=message.encode_layout(block_format.layout),
        context=block_format.context,
        length=block_format.length,
        frame_stack=block_format.frame_stack,
    )
    return _framed(msgspec.json.encode(description))


def encode_block(block: SavedBlock, file: int, offset: int) -> tuple[Entry, list[bytes]]:
    """Returns the entry of a block that is saved at this place, and the parts of its record."""
    size = records.HEAD_BYTES + _ENTRY.size + block.priorities.nbytes + len(block.chunk)
    entry = block.entry._replace(file=file, offset=offset, bytes=size)
    payload = b"".join([_ENTRY.pack(*entry), block.priorities.tobytes(), block.chunk])
    return entry, [records.head(payload, entry.steps), payload]


def encode_index(index: FileIndex) -> bytes:
    """Returns the content of an `.index` file."""
    assert index.block_format is not None
    parts = [_framed(array.tobytes()) for array in (index.entries, index.priorities)]
    return b"".join([encode_description(index.block_format), *parts])


def index_of(block_format: BlockFormat | None, blocks: list[SavedBlock]) -> FileIndex:
    """Lists these blocks. Their chunks are not used."""
    entries = np.array([block.entry for block in blocks], ENTRY)
    priorities = [np.zeros(0, PRIORITY), *(block.priorities for block in blocks)]
    return FileIndex(block_format, entries, np.concatenate(priorities))


def read_index(folder: Path, number: int) -> FileIndex:
    """Reads the index of one file.

    Raises:
        DataError: It is missing or damaged.
        ConfigError: It cannot be read, or is from a later release.
    """
    path = path_of(folder, number, INDEX)
    data = _read(path)
    intact, first_damaged_byte = records.scan(data, len(data), len(data), path)
    if first_damaged_byte is not None:
        raise DataError(f"{path} is damaged at byte {first_damaged_byte}")
    try:
        description, entry_bytes, priority_bytes = (record.payload for record in intact)
        block_format = _decode_description(description, path)
        entries = np.frombuffer(entry_bytes, ENTRY)
        index = FileIndex(block_format, entries, np.frombuffer(priority_bytes, PRIORITY))
        _check(index, block_format, number)
    except ConfigError:
        raise
    except (ValueError, RecursionError) as error:
        raise DataError(f"{path} is malformed: {error}") from None
    return index


def read_file(folder: Path, number: int) -> FileContents:
    """Reads and checks every block of one file. Raises `ConfigError` as `read_index` does."""
    path = path_of(folder, number, BLOCKS)
    damage = []
    listed = None
    try:
        listed = read_index(folder, number)
    except DataError as error:
        damage.append(f"{error}, so {path.name} is read without it")
    listed_format = None if listed is None else listed.block_format
    block_format, blocks, problem = _scan(path, number, listed_format)
    found = index_of(block_format, blocks)
    intact_steps = Size.of(found.entries).steps
    if listed is not None and len(blocks) < len(listed.entries):
        lost_steps = Size.of(listed.entries).steps - intact_steps
        cause = problem or f"{path} is cut short"
        damage.append(
            f"{cause}: {lost_steps} steps are lost, and {intact_steps} steps in it are intact"
        )
    elif problem is not None:
        damage.append(f"{problem}: {intact_steps} steps in it are intact, and any others are lost")
    return FileContents(found, blocks, damage)


def read_block(folder: Path, entry: Entry) -> SavedBlock:
    """Reads one block, and nothing else of its file.

    Raises:
        DataError: It is damaged, or its file is missing.
        ConfigError: The file cannot be read for another reason.
    """
    path = path_of(folder, entry.file, BLOCKS)
    record = records.record_at(_read(path, entry), 0, path)
    if (
        record is None
        or record.payload[: _ENTRY.size] != _ENTRY.pack(*entry)
        or len(record.payload) <= _chunk_start(entry)
    ):
        raise DataError(f"{path} is damaged at byte {entry.offset}")
    return _decode_block(record.payload)


def read_ahead(folder: Path, entry: Entry) -> None:
    """Has the system start to read a block, so that the disk works on several at once."""
    try:
        descriptor = os.open(path_of(folder, entry.file, BLOCKS), os.O_RDONLY)
    except OSError:
        return  # `read_block` will say what is wrong.
    os.posix_fadvise(descriptor, entry.offset, entry.bytes, os.POSIX_FADV_WILLNEED)
    os.close(descriptor)


def _read(path: Path, entry: Entry | None = None) -> bytes:
    """Returns the record of this entry, or else the whole file."""
    try:
        if entry is None:
            return path.read_bytes()
        descriptor = os.open(path, os.O_RDONLY)
        try:
            return os.pread(descriptor, entry.bytes, entry.offset)
        finally:
            os.close(descriptor)
    except FileNotFoundError:
        raise DataError(f"{path} is missing") from None
    except OSError as error:
        if error.errno == errno.EIO:
            raise DataError(f"{path} is on a damaged part of the disk") from None
        raise ConfigError(f"Cannot read {path}: {error.strerror}. Fix that, then retry.") from None


def _scan(
    path: Path, number: int, block_format: BlockFormat | None
) -> tuple[BlockFormat | None, list[SavedBlock], str | None]:
    """Returns the format and the intact blocks of a file, and what is wrong with it if anything."""
    try:
        data = _read(path)
    except DataError as error:
        return block_format, [], str(error)
    intact, first_damaged_byte = records.scan(data, len(data), len(data), path)
    problem = None
    if first_damaged_byte is not None:
        problem = f"{path} is damaged at byte {first_damaged_byte}"
    blocks = []
    for position, record in enumerate(intact):
        try:
            if position == 0 and first_damaged_byte != 0:
                block_format = _decode_description(record.payload, path)
            elif block_format is not None:
                block = _decode_block(record.payload)
                _check(index_of(block_format, [block]), block_format, number)
                blocks.append(block)
        except ConfigError:
            raise
        except (ValueError, RecursionError, struct.error) as error:
            problem = problem or f"{path} has a malformed record ({error})"
    return block_format, blocks, problem


def _framed(payload: bytes) -> bytes:
    return records.head(payload, steps=0) + payload


def _chunk_start(entry: Entry) -> int:
    return _ENTRY.size + entry.priority_count * PRIORITY.itemsize


def _decode_block(payload: memoryview) -> SavedBlock:
    entry = Entry(*_ENTRY.unpack_from(payload))
    chunk_start = _chunk_start(entry)
    priorities = np.frombuffer(payload[_ENTRY.size : chunk_start], PRIORITY)
    return SavedBlock(entry, priorities, payload[chunk_start:])


def _decode_description(text: memoryview, path: Path) -> BlockFormat:
    versioned: _Versioned = msgspec.json.decode(text, type=_Versioned)
    version = versioned.version
    if version != VERSION:
        raise ConfigError(
            f"{path} has format {version}, and this release reads {VERSION}. Upgrade Sluice."
        )
    return _block_format_in(bytes(text))


@functools.lru_cache(maxsize=16)
def _block_format_in(text: bytes) -> BlockFormat:
    description: _Description = msgspec.json.decode(text, type=_Description)
    layout = message.decode_layout(bytes(description.layout))
    block_format = BlockFormat(
        layout, description.context, description.length, description.frame_stack
    )
    if block_format.nbytes > message.MAX_MESSAGE_BYTES:
        raise DataError(
            f"a block would unpack to {block_format.nbytes} bytes, "
            f"and the limit is {message.MAX_MESSAGE_BYTES}"
        )
    return block_format


def _check(index: FileIndex, block_format: BlockFormat, number: int) -> None:
    """Raises `DataError` unless the entries could be those of such blocks in this file."""
    entries = index.entries
    numbers = entries.view("<i8").reshape(len(entries), len(Entry._fields))
    own_rows = entries["last"] - entries["first"] + 1
    real_rows = own_rows + entries["context_rows"]
    is_sound = (
        (numbers >= 0).all(axis=1)
        & (entries["file"] == number)
        & (own_rows >= 1)
        & (own_rows <= block_format.length)
        & (entries["steps"] <= own_rows)
        & (entries["context_rows"] <= np.minimum(entries["first"], block_format.context))
        & (np.maximum(entries["first_arrival"], entries["arrived_rows"]) < _NUMBER_LIMIT)
        & (entries["offset"] < _NUMBER_LIMIT)
        & (entries["bytes"] <= 2 * message.MAX_MESSAGE_BYTES)
        & ((entries["priority_count"] == 0) | (entries["priority_count"] == real_rows))
    )
    if not is_sound.all() or entries["priority_count"].sum() != len(index.priorities):
        raise DataError("it lists an impossible block")
    check_given_priorities(index.priorities)
