"""Collects the rows (time steps) of one environment until they make a block.

A block starts with a few context rows, which repeat the end of the block before, so that every
window (a sequence that a reader takes) lies within one block. With 2 context rows and 4 rows of its
own, and `.` for padding, rows 0 to 9 become:

    . . 0 1 2 3      2 3 4 5 6 7      6 7 8 9 . .

Blocks run across the ends of episodes, but never across missing rows.
"""

import sys
from collections.abc import Iterator

import numpy as np

from sluice_client.wire.blocks import KIND
from sluice_client.wire.layout import RowKind

from ..store.interface import Block, RowRange
from .block_builder import BlockBuilder, LooseRows

OVERHEAD_BYTES = 400  # At least what Python takes for an open block, besides its rows.


class OpenBlock:
    """The block that one environment is filling. It holds only the rows that it has been given.

    Args:
        builder: Has packed the rows, and makes blocks of them.
        source: The writer and the environment, as `source_id` joins them.
        block_ids: Gives each block that is yielded its id.

    Attributes:
        own_rows: How many rows it has, not counting the context.
    """

    def __init__(self, builder: BlockBuilder, source: int, block_ids: Iterator[int]) -> None:
        self.own_rows = 0
        self._builder = builder
        self._source = source
        self._block_ids = block_ids
        self._packed = bytearray()  # The context rows, and then its own.
        self._context_rows = 0
        self._next_index = 0  # The number that the next row has, unless rows are missing.
        self._emitted_rows = 0  # How many of its own rows the block `_emitted_id` has.
        self._emitted_id: int | None = None
        self._follows_episode_end = False  # The last row that `clear` dropped ended an episode.

    @property
    def held_bytes(self) -> int:
        """The memory that it takes."""
        return OVERHEAD_BYTES + sys.getsizeof(self._packed)

    def add(self, first_index: int, rows: np.ndarray) -> Iterator[Block]:
        """Appends packed rows that are numbered from `first_index`, and yields blocks that end."""
        if first_index != self._next_index:
            yield from self.finish()
            self._keep_as_context(0)  # No window may span the missing rows.
            self._follows_episode_end = False
            self._next_index = first_index
        length = self._builder.block_format.length
        while len(rows):
            count = min(len(rows), length - self.own_rows)
            self._packed.extend(rows[:count].data)
            self.own_rows += count
            self._next_index += count
            rows = rows[count:]
            if self.own_rows == length:
                yield from self.finish()

    def add_loose(self, first_index: int, rows: LooseRows) -> Iterator[Block]:
        """Does as `add` does, but copies a block that lies wholly within the rows only once."""
        block_format = self._builder.block_format
        # The first rows go the usual way, until a block has ended and the next one's context is
        # among them. That takes a whole block if the open one is empty or cannot be continued.
        held_rows = self.own_rows if first_index == self._next_index else 0
        added = block_format.length - held_rows
        while added < block_format.context:
            added += block_format.length
        yield from self.add(first_index, self._builder.pack_loose(rows.between(0, added)))
        if added >= len(rows):
            return
        while added + block_format.length <= len(rows):
            block_rows = rows.between(added - block_format.context, added + block_format.length)
            added += block_format.length
            self._next_index = first_index + added
            yield self._block_of(block_rows, block_format.context, block_format.length)
        context = rows.between(added - block_format.context, added)
        self._packed = bytearray(self._builder.pack_loose(context).data)
        rest = rows.between(added, len(rows))
        yield from self.add(first_index + added, self._builder.pack_loose(rest))

    def start_after(self, first_index: int, rows: np.ndarray) -> None:
        """Takes the last of some packed rows, numbered from `first_index`, as its only context."""
        self._packed = bytearray(rows.data)
        self._next_index = first_index + len(rows)
        self._keep_as_context(min(len(rows), self._builder.block_format.context))

    def emit(self) -> Iterator[Block]:
        """Yields the block as it is, if it has new rows, to replace its last version."""
        if self.own_rows == self._emitted_rows:
            return
        block = self._block_of(self._packed, self._context_rows, self.own_rows)
        self._emitted_id = block.id
        self._emitted_rows = self.own_rows
        yield block

    def finish(self) -> Iterator[Block]:
        """Yields the block's last version, and starts the next with its last rows as context."""
        if self.own_rows:
            yield from self.emit()
            held_rows = self._context_rows + self.own_rows
            self._keep_as_context(min(held_rows, self._builder.block_format.context))

    def clear(self) -> None:
        """Drops its rows, and remembers only whether the next one begins an episode."""
        if self._packed:
            self._follows_episode_end = self._builder.ends_episode(self._packed)
        self._keep_as_context(0)

    def _block_of(self, rows: bytearray | LooseRows, context_rows: int, own_rows: int) -> Block:
        """Builds a block of the newest rows."""
        columns = self._builder.build(rows, context_rows, self._source, self._next_index)
        if self._follows_episode_end:
            self._builder.mark_episode_end_before_rows()
        own_kinds = columns[KIND][self._builder.block_format.context :]
        return Block(
            id=next(self._block_ids),
            replaces=self._emitted_id,
            columns=list(columns.values()),
            steps=np.count_nonzero(own_kinds == RowKind.STEP.value),
            rows=RowRange(self._source, self._next_index - own_rows, self._next_index - 1),
            notes=self._builder.notes,
        )

    def _keep_as_context(self, row_count: int) -> None:
        """Starts a new block, with this many of the last rows as its context."""
        start = len(self._packed) - row_count * self._builder.row_bytes
        self._packed = self._packed[start:]
        self._context_rows = row_count
        self.own_rows = 0
        self._emitted_rows = 0
        self._emitted_id = None
