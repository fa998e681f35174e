"""Writes the archive: the files that hold the blocks of a buffer on disk.

A block is a run of one environment's rows (time steps). Writers' messages interleave environments,
so a block would take many reads of the journal, and takes one here.

A new file counts only once the journal's index lists it, and in that same write the index drops the
messages whose rows the file has. So every row is in exactly one of the two, whenever the server
dies, and a start deletes the files that are not listed. `archive_files.py` has the format.
"""

import contextlib
import logging
import os
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from sluice_client.errors import DataError
from sluice_client.wire.blocks import BlockFormat
from sluice_core.runs import storage

from . import archive_files, archived_rows
from .archive_files import BLOCKS, INDEX, Entry, FileIndex, SavedBlock, Size

_log = logging.getLogger("sluice")

# Files are usually ended sooner, by `commit`. These limits matter when a whole buffer is written.
_MOST_FILE_BYTES = 256 << 20
_LEAST_FILES_PER_CAPACITY = 8


class Archive:
    """Appends blocks to files, and keeps account of the files that count.

    It belongs to a `Journal`, which makes the calls that change what counts. One thread uses it at
    a time, except that any may read `folder` and `numbers`. Its methods block on the disk, and
    raise `SluiceError` if they cannot write.

    Attributes:
        folder: Where its files are.
        numbers: The numbers of the files that count, oldest first.
        block_format: The format of their blocks, or None if it has none.
    """

    def __init__(self, folder: Path, capacity_steps: int) -> None:
        self.folder = folder
        self.numbers = range(0)
        self.block_format: BlockFormat | None = None
        self._capacity_steps = capacity_steps
        self._new_steps = 0  # In the files that do not count yet.
        self._sizes: dict[int, Size] = {}  # By number, of every file that has ended.
        self._damaged_numbers: set[int] = set()  # Of the files in which `rows` found damage.
        self._next_number = 0  # That of the growing file, if there is one.
        self._new_format: BlockFormat | None = None  # That of the files that do not count yet.
        self._file: BinaryIO | None = None
        self._file_blocks: list[SavedBlock] = []  # Without their chunks.
        self._file_steps = 0

    @property
    def size(self) -> Size:
        """The totals of the files that count."""
        return Size.total([self._sizes[number] for number in self.numbers])

    @property
    def most_steps_in_a_file(self) -> int:
        """The steps of the longest file that counts, by which it may exceed its capacity."""
        return max((self._sizes[number].steps for number in self.numbers), default=0)

    def load(self, numbers: range) -> None:
        """Reads the indexes of the files that count, rebuilds damaged ones, and deletes the rest.

        Raises:
            ConfigError: A file cannot be read, or is from a later release.
        """
        self.numbers = numbers
        self._next_number = numbers.stop
        for number in numbers:
            index = self._load_index(number)
            self._sizes[number] = Size.of(index.entries)
            self.block_format = index.block_format or self.block_format
        self.delete_others()

    def indexes(self) -> Iterator[FileIndex]:
        """Yields the index of each file that counts and has any blocks."""
        for number in self.numbers:
            if self._sizes[number].bytes:
                yield archive_files.read_index(self.folder, number)

    def rows(self) -> Iterator[archived_rows.ArchivedRows]:
        """Yields every intact row in the files that count, and logs what is damaged."""
        return archived_rows.read_all(self.folder, self.numbers, self._record_damage)

    def append(self, block: SavedBlock, block_format: BlockFormat) -> Entry:
        """Writes a block, which can be read at once, and returns its entry with its place."""
        with storage.saving(self.folder):
            if self._file is None:
                path = archive_files.path_of(self.folder, self._next_number, BLOCKS)
                self._new_format = block_format
                self._file = path.open("xb")
                self._file.write(archive_files.encode_description(block_format))
            entry, parts = archive_files.encode_block(block, self._next_number, self._file.tell())
            self._file.writelines(parts)
            self._file.flush()
        self._file_blocks.append(SavedBlock(entry, block.priorities, b""))
        self._file_steps += entry.steps
        is_long = entry.offset + entry.bytes >= _MOST_FILE_BYTES
        # A start with a tiny capacity still rewrites every row, and must not make countless files.
        self._new_steps += entry.steps
        most_steps = max(self._capacity_steps, self._new_steps) / _LEAST_FILES_PER_CAPACITY
        if is_long or self._file_steps >= most_steps:
            self._end_file()
        return entry

    def commit(self) -> None:
        """Makes the new files durable and counts them. If their format is new, only they count."""
        self._end_file()
        start = self.numbers.start
        if self._new_format not in (None, self.block_format):
            start = self.numbers.stop
            self.block_format = self._new_format
        self.numbers = range(start, self._next_number)
        self._new_steps = 0

    def evict(self, surplus_steps: int) -> bool:
        """Stops counting the oldest files, up to so many steps. Returns whether there were any."""
        start = self.numbers.start
        while self.numbers and self._sizes[self.numbers.start].steps <= surplus_steps:
            surplus_steps -= self._sizes[self.numbers.start].steps
            self.numbers = self.numbers[1:]
        return self.numbers.start > start

    def clear(self) -> None:
        """Stops counting any file, and gives up the new ones."""
        self._close_file()
        self._new_steps = 0
        self._next_number += 1
        self.numbers = range(self._next_number, self._next_number)

    def delete_others(self) -> None:
        """Deletes the files that do not count, except those that are new since the start."""
        end = self._next_number if self._file is None else self._next_number + 1
        new_numbers = range(self.numbers.stop, end)
        with storage.saving(self.folder):
            for suffix in (INDEX, BLOCKS):
                for number in archive_files.saved_numbers(self.folder, suffix):
                    if number not in self.numbers and number not in new_numbers:
                        self._delete(number, suffix)

    def discard_new_files(self) -> None:
        """Closes and deletes the files that do not count yet, since others have their rows.

        A rewrite that has filled the disk thus gives the space back.
        """
        self._close_file()
        if self._new_format is None:  # Nothing was appended, and the start may have been refused.
            return
        for number in range(self.numbers.stop, self._next_number + 1):
            for suffix in (INDEX, BLOCKS):
                with contextlib.suppress(OSError):  # The next start deletes it too.
                    archive_files.path_of(self.folder, number, suffix).unlink()

    def _record_damage(self, number: int, damage: str) -> None:
        _warn_of(damage)
        self._damaged_numbers.add(number)

    def _delete(self, number: int, suffix: str) -> None:
        """Keeps a damaged file that a rewrite has replaced, as a start does with a segment."""
        path = archive_files.path_of(self.folder, number, suffix)
        if suffix == BLOCKS and number in self._damaged_numbers:
            set_aside(path)
        else:
            path.unlink()
        self._sizes.pop(number, None)

    def _close_file(self) -> None:
        if self._file is not None:
            with contextlib.suppress(OSError):
                self._file.close()
        self._file = None
        self._file_blocks = []
        self._file_steps = 0

    def _end_file(self) -> None:
        if self._file is None:
            return
        index = archive_files.index_of(self._new_format, self._file_blocks)
        with storage.saving(self.folder):
            os.fsync(self._file.fileno())
        self._write_index(self._next_number, index)
        self._sizes[self._next_number] = Size.of(index.entries)
        self._next_number += 1
        self._close_file()

    def _write_index(self, number: int, index: FileIndex) -> None:
        path = archive_files.path_of(self.folder, number, INDEX)
        storage.write_atomically(path, archive_files.encode_index(index))

    def _load_index(self, number: int) -> FileIndex:
        with contextlib.suppress(DataError):
            return archive_files.read_index(self.folder, number)
        contents = archive_files.read_file(self.folder, number)
        for damage in contents.damage:
            _warn_of(damage)
        path = archive_files.path_of(self.folder, number, INDEX)
        if path.exists():
            set_aside(path)
        if contents.found.block_format is not None:
            self._write_index(number, contents.found)
        return contents.found


def set_aside(path: Path) -> None:
    """Moves a damaged file of the journal's folder to where it is kept, and logs that place."""
    _log.warning("Kept the damaged file as %s.", storage.set_aside(path))


def _warn_of(damage: str) -> None:
    _log.warning("Saved replay is damaged: %s.", damage)
