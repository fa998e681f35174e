"""Cuts each environment's rows (its time steps) into blocks.

A block is a run of one environment's rows. It starts with a few context rows, which repeat the end
of the block before, so that every window (a sequence that a reader takes) lies within one block.
With 2 context rows and 4 rows of its own, and `.` for padding, rows 0 to 9 become:

    . . 0 1 2 3      2 3 4 5 6 7      6 7 8 9 . .

Blocks run across the ends of episodes, but never across missing rows.
"""

import itertools
from collections.abc import Iterator

import numpy as np

from sluice_client.wire.blocks import CONTEXT, INDEX, KIND, PADDING, SOURCE, BlockFormat, source_id
from sluice_client.wire.layout import RowKind, is_stored
from sluice_client.wire.message import Message

from ..store.interface import Block, RowRange

_Columns = dict[str, np.ndarray]


class Cutter:
    """Collects the rows of each writer's environments, and yields blocks as they fill.

    The methods that yield blocks are generators, and the caller must run each to its end. To spare
    a copy, a block's columns are the cutter's own arrays: they hold only until the next block is
    asked for.

    Args:
        can_replace_blocks: Whether the store can replace a partial block by a fuller one. If not,
            a partial block is final, and the next row starts a new one.
    """

    def __init__(self, *, can_replace_blocks: bool) -> None:
        self._can_replace_blocks = can_replace_blocks
        self._block_ids = itertools.count()
        self._open_blocks: dict[int, dict[int, _OpenBlock]] = {}  # By writer and environment.
        self._writers_with_new_rows: set[int] = set()

    def cut(self, message: Message, block_format: BlockFormat) -> Iterator[Block]:
        """Takes the message's rows, and yields the blocks that they complete."""
        if not message.header.calls:
            return
        writer = message.header.writer
        self._writers_with_new_rows.add(writer)
        open_blocks = self._open_blocks.setdefault(writer, {})
        columns = {KIND: message.kinds, **message.columns}
        has_absent_rows = ~is_stored(message.kinds).all(axis=0)
        for env, first_index in enumerate(message.header.first_rows):
            if env not in open_blocks:
                open_blocks[env] = _OpenBlock(block_format, source_id(writer, env), self._block_ids)
            rows = {name: column[:, env] for name, column in columns.items()}
            if has_absent_rows[env]:
                for offset, run in _unbroken_runs(rows):
                    yield from open_blocks[env].add(first_index + offset, run)
            else:
                yield from open_blocks[env].add(first_index, rows)

    def make_available(self, writer: int) -> Iterator[Block]:
        """Yields partial blocks with all of the writer's rows that are not in a block yet."""
        self._writers_with_new_rows.discard(writer)
        for open_block in self._open_blocks.get(writer, {}).values():
            if self._can_replace_blocks:
                yield from open_block.emit()
            else:
                yield from open_block.finish()

    def remove_writer(self, writer: int) -> Iterator[Block]:
        """Makes the writer's rows available, and then frees the memory that was held for it."""
        yield from self.make_available(writer)
        self._open_blocks.pop(writer, None)

    def has_unavailable_rows(self, writer: int) -> bool:
        """Whether the writer has sent rows since its rows were last made available."""
        return writer in self._writers_with_new_rows


class _OpenBlock:
    """The block that one environment is filling. Its arrays are used again for each next block."""

    def __init__(self, block_format: BlockFormat, source: int, block_ids: Iterator[int]) -> None:
        self._context = block_format.context
        self._length = block_format.length
        self._source = source
        self._block_ids = block_ids
        self._columns = {
            field.name: np.zeros((block_format.rows, *field.shape), field.dtype)
            for field in block_format.fields
        }
        self._columns[SOURCE][:] = source
        self._columns[CONTEXT][: self._context] = True
        self._changing_columns = [
            column for name, column in self._columns.items() if name not in (SOURCE, CONTEXT)
        ]
        self._next_index = 0  # The number that the next row has, unless rows are missing.
        self._filled_rows = 0  # Not counting the context.
        self._emitted_rows = 0  # How many of the filled rows the block `_emitted_id` has.
        self._emitted_id: int | None = None
        self._pad_from(0)

    def add(self, first_index: int, rows: _Columns) -> Iterator[Block]:
        """Appends rows that are numbered from `first_index`, and yields the blocks that end."""
        if first_index != self._next_index:
            yield from self.finish()
            self._pad_from(0)  # No window may span the missing rows.
        row_count = len(rows[KIND])
        copied = 0
        while copied < row_count:
            count = min(row_count - copied, self._length - self._filled_rows)
            start = self._context + self._filled_rows
            for name, column in rows.items():
                self._columns[name][start : start + count] = column[copied : copied + count]
            index = first_index + copied
            self._columns[INDEX][start : start + count] = np.arange(index, index + count)
            self._filled_rows += count
            copied += count
            if self._filled_rows == self._length:
                yield from self.finish()
        self._next_index = first_index + row_count

    def emit(self) -> Iterator[Block]:
        """Yields the block as it is, if it has new rows, to replace its last version."""
        if self._filled_rows == self._emitted_rows:
            return
        self._pad_from(self._context + self._filled_rows)
        own_kinds = self._columns[KIND][self._context :]
        first_index = int(self._columns[INDEX][self._context])
        block = Block(
            id=next(self._block_ids),
            replaces=self._emitted_id,
            columns=list(self._columns.values()),
            steps=np.count_nonzero(own_kinds == RowKind.STEP.value),
            rows=RowRange(self._source, first_index, first_index + self._filled_rows - 1),
        )
        self._emitted_id = block.id
        self._emitted_rows = self._filled_rows
        yield block

    def finish(self) -> Iterator[Block]:
        """Yields the block's last version, and starts the next with its last rows as context."""
        yield from self.emit()
        start = self._filled_rows
        for column in self._changing_columns:
            column[: self._context] = column[start : start + self._context]
        self._filled_rows = 0
        self._emitted_rows = 0
        self._emitted_id = None

    def _pad_from(self, start: int) -> None:
        if start < self._context + self._length:
            for column in self._changing_columns:
                column[start:] = 0
            self._columns[INDEX][start:] = PADDING
            self._columns[KIND][start:] = RowKind.IDLE.value


def _unbroken_runs(rows: _Columns) -> Iterator[tuple[int, _Columns]]:
    """Yields each run of successive rows, with its first row's number relative to the message's.

    An idle entry is not a row, and has no number. A withheld row (a gap) has a number, so leaving
    it out shows the open block that a row is missing.
    """
    numbered = np.flatnonzero(rows[KIND] != RowKind.IDLE.value)
    gaps = np.flatnonzero(rows[KIND][numbered] == RowKind.GAP.value).tolist()
    start = 0
    for end in [*gaps, len(numbered)]:
        if start < end:
            run = numbered[start:end]
            yield start, {name: column[run] for name, column in rows.items()}
        start = end + 1
