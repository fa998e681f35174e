"""Cuts the rows (time steps) of all writers' environments into blocks, in a limited memory.

A block is a run of one environment's rows, behind a few context rows that repeat the end of the
block before. Each environment has an open block (`open_block.py`), in which its rows wait.

When the open blocks outgrow their memory, the cutter ends the longest ones early. That loses
nothing, but short blocks take more room in the table. Only if the context rows alone are too much
does it drop some, and then no window (a sequence that a reader takes) spans that place.
"""

import contextlib
import dataclasses
import itertools
from collections.abc import Iterator

import numpy as np

from sluice_client.wire.blocks import BlockFormat, source_id
from sluice_client.wire.layout import RowKind, is_stored
from sluice_client.wire.message import Message
from sluice_core.once_log import OnceLog

from ..durability.archived_rows import ArchivedRows
from ..store.interface import Block
from .block_builder import NOTES_BYTES, BlockBuilder
from .open_block import OVERHEAD_BYTES, OpenBlock

_LOOSE_ROW_BYTES = 4096  # Smaller rows are quicker to copy than to slice field by field.
_PACKED_BYTES_AT_ONCE = 4 << 20
_SHARE_FOR_LEFT_WRITERS = 1 / 16  # Of the memory, in case they return.
# Freeing more than it must keeps the cutter from looking through every writer at each message.
_SHARE_AFTER_FREEING = 7 / 8
_WRITER_OVERHEAD_BYTES = 500


def least_bytes(block_format: BlockFormat, envs: int) -> int:
    """The memory in which a cutter keeps every window of a writer with this many environments."""
    packed_row_bytes = block_format.layout.row_bytes + 1 + NOTES_BYTES
    env_bytes = (block_format.context + 1) * packed_row_bytes + 2 * OVERHEAD_BYTES
    return round((_WRITER_OVERHEAD_BYTES + envs * env_bytes) / _SHARE_AFTER_FREEING)


@dataclasses.dataclass
class _Writer:
    """The open blocks of one writer, by environment."""

    open_blocks: list[OpenBlock] = dataclasses.field(default_factory=list)
    held_bytes: int = 0  # As of the last `Cutter._recount`.
    has_unavailable_rows: bool = False

    def longest_block(self) -> int:
        """The most rows of its own that any of the open blocks has."""
        return max(open_block.own_rows for open_block in self.open_blocks)


class Cutter:
    """Collects the rows of each writer's environments, and yields blocks as they fill.

    The methods that yield blocks are generators, and the caller must run each to its end. To spare
    a copy, a block's columns are the cutter's own arrays: they hold only until the next block is
    asked for.

    Args:
        block_format: The format of the blocks.
        can_replace_blocks: Whether the store can replace a partial block by a fuller one. If not,
            a partial block is final, and the next row starts a new one.
        keeps_order: Whether to end each environment's block with the message, so that rows come
            out in the order of their messages and then of their environments.
        limit_bytes: The most memory that open blocks take between two calls.

    Attributes:
        block_format: As given.
        limit_bytes: As given.
        held_bytes: The memory that the open blocks take.
        arrived_rows: The arrival number that the next row gets.

    Raises:
        DataError: NumPy cannot hold a field of the format's layout.
    """

    def __init__(
        self,
        block_format: BlockFormat,
        *,
        can_replace_blocks: bool,
        keeps_order: bool = False,
        limit_bytes: int,
    ) -> None:
        self.block_format = block_format
        self.limit_bytes = limit_bytes
        self.held_bytes = 0
        self._builder = BlockBuilder(block_format)
        self._can_replace_blocks = can_replace_blocks
        self._keeps_order = keeps_order
        self._block_ids = itertools.count()
        self.arrived_rows = 0
        self._writers: dict[int, _Writer] = {}  # The one whose rows are oldest comes first.
        self._left_writers: dict[int, None] = {}  # In the order in which they left.
        self._left_writers_bytes = 0
        self._once_log = OnceLog()

    @property
    def present_envs(self) -> int:
        """How many environments have an open block, not counting those of writers that left."""
        present = self._writers.keys() - self._left_writers.keys()
        return sum(len(self._writers[writer].open_blocks) for writer in present)

    def writers(self) -> list[int]:
        """The writers for which it holds anything. The one whose rows are oldest comes first."""
        return list(self._writers)

    def cut(self, message: Message) -> Iterator[Block]:
        """Takes the message's rows, and yields the blocks that they complete or crowd out."""
        header = message.header
        if not header.calls:
            return
        held = self._make_newest(header.writer)
        held.has_unavailable_rows = not self._keeps_order
        self._open_blocks_for(header.writer, len(header.first_rows))
        if self._has_large_whole_blocks(message):
            yield from self._add_loose(message, held.open_blocks)
        else:
            yield from self._add_packed(message, held.open_blocks)
        self._recount(header.writer)
        if self.held_bytes > self.limit_bytes:
            yield from self._free_memory()

    def cut_archived(self, rows: ArchivedRows) -> Iterator[Block]:
        """Does as `cut` does, for rows that have their arrival numbers already."""
        self.arrived_rows = max(self.arrived_rows, int(rows.arrivals[-1, 0]) + 1)
        with self._changing_block_of(rows) as (open_block, packed):
            yield from open_block.add(rows.message.header.first_rows[0], packed)
            if self._keeps_order:
                yield from open_block.finish()
        self._writers[rows.message.header.writer].has_unavailable_rows = not self._keeps_order
        if self.held_bytes > self.limit_bytes:
            yield from self._free_memory()

    def take_as_context(self, rows: ArchivedRows) -> None:
        """Lets an environment's first block repeat these rows, which a stored block has."""
        with self._changing_block_of(rows) as (open_block, packed):
            open_block.start_after(rows.message.header.first_rows[0], packed)

    def finish_all(self) -> Iterator[Block]:
        """Yields every open block for good, so that no later block replaces one."""
        for writer in self.writers():
            yield from self._finish(writer)

    def make_available(self, writer: int) -> Iterator[Block]:
        """Yields partial blocks with all of the writer's rows that are not in a block yet."""
        if not self.has_unavailable_rows(writer):
            return
        if not self._can_replace_blocks:
            yield from self._finish(writer)
            return
        held = self._writers[writer]
        held.has_unavailable_rows = False
        for open_block in held.open_blocks:
            yield from open_block.emit()

    def record_left(self, writer: int) -> Iterator[Block]:
        """Makes the rows of a writer that has left available, and keeps them if there is room."""
        if writer not in self._writers or writer in self._left_writers:
            return
        yield from self.make_available(writer)
        self._left_writers[writer] = None
        self._left_writers_bytes += self._writers[writer].held_bytes
        share_bytes = self.limit_bytes * _SHARE_FOR_LEFT_WRITERS
        if self._left_writers_bytes > share_bytes:
            yield from self._finish(writer)
        if self._writers[writer].held_bytes > share_bytes:
            yield from self.remove_writer(writer)  # It would only push all others out first.
        while self._left_writers_bytes > share_bytes:
            yield from self.remove_writer(next(iter(self._left_writers)))

    def record_present(self, writer: int) -> None:
        """Notes that a writer is present, whether or not it had left."""
        if writer in self._left_writers:
            del self._left_writers[writer]
            self._left_writers_bytes -= self._writers[writer].held_bytes

    def remove_writer(self, writer: int) -> Iterator[Block]:
        """Makes the writer's rows available, and then frees the memory that was held for it."""
        if writer in self._writers:
            yield from self.make_available(writer)
            self.record_present(writer)
            self.held_bytes -= self._writers.pop(writer).held_bytes

    def clear(self) -> None:
        """Drops every row that it holds, so that no later block has one, even as context."""
        for writer in self._left_writers:
            self.held_bytes -= self._writers.pop(writer).held_bytes
        self._left_writers.clear()
        self._left_writers_bytes = 0
        for writer, held in self._writers.items():
            held.has_unavailable_rows = False
            for open_block in held.open_blocks:
                open_block.clear()
            self._recount(writer)

    def has_unavailable_rows(self, writer: int) -> bool:
        """Whether the writer has sent rows since its rows were last made available."""
        return writer in self._writers and self._writers[writer].has_unavailable_rows

    def _make_newest(self, writer: int) -> _Writer:
        """Notes that a writer is present and has the newest rows, and returns its open blocks."""
        self.record_present(writer)
        held = self._writers.pop(writer, None) or _Writer()
        self._writers[writer] = held
        return held

    def _open_blocks_for(self, writer: int, envs: int) -> None:
        open_blocks = self._writers[writer].open_blocks
        for env in range(len(open_blocks), envs):
            open_blocks.append(OpenBlock(self._builder, source_id(writer, env), self._block_ids))

    @contextlib.contextmanager
    def _changing_block_of(self, rows: ArchivedRows) -> Iterator[tuple[OpenBlock, np.ndarray]]:
        """Yields the open block of the rows' environment and the packed rows, and then recounts.

        It counts only that block again, as a writer may have thousands.
        """
        writer = rows.message.header.writer
        env = rows.message.first_env
        held = self._make_newest(writer)
        if env >= len(held.open_blocks):
            self._open_blocks_for(writer, env + 1)
            self._recount(writer)
        open_block = held.open_blocks[env]
        bytes_before = open_block.held_bytes
        (packed,) = self._builder.pack(rows.message, rows.arrivals, slice(None))
        yield open_block, packed
        held.held_bytes += open_block.held_bytes - bytes_before
        self.held_bytes += open_block.held_bytes - bytes_before

    def _has_large_whole_blocks(self, message: Message) -> bool:
        """Whether packing the message's rows would cost more than taking each block out of it."""
        return (
            self._builder.row_bytes >= _LOOSE_ROW_BYTES
            and message.header.calls >= 2 * self.block_format.length
            and bool(is_stored(message.kinds).all())
        )

    def _add_loose(self, message: Message, open_blocks: list[OpenBlock]) -> Iterator[Block]:
        arrivals = self._number_rows(message)
        for env, first_row in enumerate(message.header.first_rows):
            rows = self._builder.view(message, arrivals, env)
            yield from open_blocks[env].add_loose(first_row, rows)
            if self._keeps_order:
                yield from open_blocks[env].finish()

    def _add_packed(self, message: Message, open_blocks: list[OpenBlock]) -> Iterator[Block]:
        has_missing_rows = (~is_stored(message.kinds).all(axis=0)).tolist()
        for env, rows in enumerate(self._packed_rows(message)):
            open_block = open_blocks[env]
            first_row = message.header.first_rows[env]
            if has_missing_rows[env]:
                for offset, run in _unbroken_runs(message.kinds[:, env]):
                    yield from open_block.add(first_row + offset, rows[run])
            else:
                yield from open_block.add(first_row, rows)
            if self._keeps_order:
                yield from open_block.finish()

    def _packed_rows(self, message: Message) -> Iterator[np.ndarray]:
        """Yields each environment's rows. It packs a few at a time, not to copy a huge message."""
        calls, envs = message.kinds.shape
        arrivals = self._number_rows(message)
        envs_at_once = max(_PACKED_BYTES_AT_ONCE // (calls * self._builder.row_bytes), 1)
        for first in range(0, envs, envs_at_once):
            yield from self._builder.pack(message, arrivals, slice(first, first + envs_at_once))

    def _number_rows(self, message: Message) -> np.ndarray:
        """Gives the stored rows their arrival numbers, call by call. Returns [calls, envs]."""
        counts = is_stored(message.kinds).cumsum().reshape(message.kinds.shape)
        arrivals = counts + (self.arrived_rows - 1)
        self.arrived_rows += int(counts[-1, -1])
        return arrivals

    def _free_memory(self) -> Iterator[Block]:
        """Ends the longest open blocks, and if that is not enough, drops the oldest context."""
        self._warn_of_memory("so blocks are cut short, and take more room in the table")
        target_bytes = self.limit_bytes * _SHARE_AFTER_FREEING
        lengths = {writer: held.longest_block() for writer, held in self._writers.items()}
        for writer in sorted(lengths, key=lengths.__getitem__, reverse=True):
            if self.held_bytes <= target_bytes:
                return
            yield from self._finish(writer)
        for writer in [*self._left_writers, *self._writers]:
            if self.held_bytes <= target_bytes:
                return
            if writer in self._writers and writer not in self._left_writers:
                self._warn_of_memory("so some sequences that span two messages cannot be read")
            yield from self.remove_writer(writer)

    def _finish(self, writer: int) -> Iterator[Block]:
        """Yields the writer's open blocks for good, and keeps only their context."""
        held = self._writers[writer]
        held.has_unavailable_rows = False
        for open_block in held.open_blocks:
            yield from open_block.finish()
        self._recount(writer)

    def _recount(self, writer: int) -> None:
        held = self._writers[writer]
        block_bytes = sum(open_block.held_bytes for open_block in held.open_blocks)
        growth = _WRITER_OVERHEAD_BYTES + block_bytes - held.held_bytes
        held.held_bytes += growth
        self.held_bytes += growth
        if writer in self._left_writers:
            self._left_writers_bytes += growth

    def _warn_of_memory(self, consequence: str) -> None:
        self._once_log.warn(
            "The rows that wait for their blocks to fill need more than %.0f MB, %s. "
            "Raise replay.open_blocks_mb, or write from fewer environments.",
            self.limit_bytes / 1e6,
            consequence,
            about=consequence,
        )


def _unbroken_runs(kinds: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
    """Yields each run of successive rows: its first row's number in the message, and its calls.

    An idle entry is not a row, and has no number. A withheld row (a gap) has a number, so leaving
    it out shows the open block that a row is missing.
    """
    numbered = np.flatnonzero(kinds != RowKind.IDLE.value)
    gaps = np.flatnonzero(kinds[numbered] == RowKind.GAP.value).tolist()
    start = 0
    for end in [*gaps, len(numbered)]:
        if start < end:
            yield start, numbered[start:end]
        start = end + 1
