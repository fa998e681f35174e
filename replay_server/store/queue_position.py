"""Follows how far a queue has been read, and works out which restored rows are still unread.

A block is a run of rows, and a row is one time step of one environment.

The journal from which a server restores holds rows whether they were read or not. But a restore
puts them in the order in which they first came. So the unread rows are those after the last one
that was read, and those that a reader has put back.
"""

import collections
from collections.abc import Iterable
from typing import NamedTuple

import msgspec

from .interface import RowRange
from .ledger import ReadBlock

_REMEMBERED_BLOCKS = 100_000  # A reader can put back any of the last so many that were read.


class Row(NamedTuple):
    """One row of the queue."""

    source: int  # The writer and the environment.
    number: int  # Its number among that environment's rows.


class SavedPosition(msgspec.Struct, frozen=True):
    """What a restore needs to know of a queue's readers."""

    last_read_row: Row | None = None
    put_back: tuple[RowRange, ...] = ()

    def has_last_read_row(self, rows: RowRange) -> bool:
        """Whether the last row that was read is among these."""
        row = self.last_read_row
        return (
            row is not None and row.source == rows.source and rows.first <= row.number <= rows.last
        )

    def first_unread(self, rows: RowRange) -> int | None:
        """Returns the number of a restored block's first unread row, or None if it has none.

        It is for the blocks up to the one with the last row that was read. Later ones are unread.
        """
        numbers = [
            max(unread.first, rows.first)
            for unread in self.put_back
            if unread.source == rows.source
            and unread.first <= rows.last
            and rows.first <= unread.last
        ]
        row = self.last_read_row
        if row is not None and self.has_last_read_row(rows) and row.number < rows.last:
            numbers.append(row.number + 1)
        return min(numbers, default=None)


class QueuePosition:
    """Is told which blocks were read and which put back, and does no I/O."""

    def __init__(self) -> None:
        self._last_read_row: Row | None = None
        self._put_back: dict[int, RowRange] = {}  # By the block's id.
        self._recently_read: collections.OrderedDict[int, ReadBlock] = collections.OrderedDict()

    def to_save(self) -> SavedPosition:
        """Returns the position as it is now."""
        return SavedPosition(self._last_read_row, tuple(self._put_back.values()))

    def start_after(self, last_read_row: Row | None) -> None:
        """Forgets all blocks, and takes up a position that was saved, or with None, none."""
        self._last_read_row = last_read_row
        self._put_back.clear()
        self._recently_read.clear()

    def record_read(self, blocks: Iterable[ReadBlock]) -> None:
        """Notes that readers have taken these blocks, in this order."""
        for block in blocks:
            if self._put_back.pop(block.id, None) is None:
                self._last_read_row = Row(block.rows.source, block.rows.last)
            self._recently_read[block.key] = block
        while len(self._recently_read) > _REMEMBERED_BLOCKS:
            self._recently_read.popitem(last=False)

    def claim_read_block(self, key: int) -> ReadBlock | None:
        """Returns the block that was read under this key, if it knows one, and only once."""
        return self._recently_read.pop(key, None)

    def record_put_back(self, block_id: int, rows: RowRange) -> None:
        """Notes that these rows are in the queue again, as the block with this id."""
        self._put_back[block_id] = rows
