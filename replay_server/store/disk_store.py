"""The store that keeps blocks on disk, in the journal's archive, and only a list of them in memory.

A block is a run of rows, and a row is one time step of one environment. The buffer's Reverb table
holds just a few draws, which a feeder replaces as readers take them.
"""

import contextlib
import functools
import secrets
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from sluice_client.errors import DataError
from sluice_client.network.connection import Connection
from sluice_client.wire.blocks import INDEX, PADDING, BlockFormat, source_id, split_source
from sluice_client.wire.commands import PutBack
from sluice_client.wire.layout import Layout
from sluice_client.wire.state import Contents
from sluice_core.replay_spec import BufferSpec

from .. import background
from ..durability import archive_files, archived_rows
from ..durability.archive import Archive
from ..durability.archive_files import PRIORITY, Entry, FileIndex, SavedBlock
from . import budget, sizing
from .block_requests import BlockRequests
from .catalog import Catalog, Listing
from .disk_draws import DiskDraws
from .draw_requests import DrawRequests
from .feeder import Feeder
from .interface import Block, Plan, Priorities

_KEY_BITS = 62  # The first key is random, so that no other shard or start has the same keys.
# More draws under way keep the disk and the network busier, but each fetch throws them away.
_BYTES_AHEAD = 4 << 20
_LEAST_DRAWS_AHEAD = 2
_MOST_DRAWS_AHEAD = 32


class _PartialBlock(NamedTuple):
    id: int
    key: int
    saved: SavedBlock


class DiskStore:
    """An `ArchivingStore` for a buffer that is sampled many times.

    A partial block stays in memory, since a fuller one usually replaces it. Ingest's thread makes
    all calls but `set_block_priorities`. The feeders' threads share the catalog and the priorities.

    Args:
        connection: To this server's own Reverb, for the buffer.
        buffer: The buffer to hold.
        archive: Where its blocks go.
        priorities: The steps' priorities, or None if the buffer is sampled uniformly.
    """

    can_replace_blocks = True
    must_see_every_row = False
    keeps_order = False
    unread_steps = 0  # It promises none, since it may evict any.

    # `plan` sets these, before any block comes.
    _block_format: BlockFormat
    _requests: BlockRequests
    _index_column: int

    def __init__(
        self,
        connection: Connection,
        buffer: BufferSpec,
        archive: Archive,
        priorities: Priorities | None,
    ) -> None:
        self._buffer = buffer
        self._archive = archive
        self._priorities = priorities
        self._catalog = Catalog()
        self._next_key = secrets.randbits(_KEY_BITS)
        self._arrived_rows = 0
        self._partial_blocks: dict[int, _PartialBlock] = {}  # By source.
        self._replaced_keys: list[int] = []
        self._has_new_blocks = False
        self._first_file = 0  # The catalog has no block of an earlier one.
        self._adopted_writers: set[int] = set()
        self._draws_ahead = 0
        self._is_restoring = True
        tables = connection.buffer_tables
        names = [tables.blocks, tables.newest_blocks] if buffer.newest_steps else [tables.blocks]
        self._draws = [DiskDraws(name, self._catalog, archive, self._remove) for name in names]
        self._feeders = [
            Feeder(connection, name, draws.draw)
            for name, draws in zip(names, self._draws, strict=True)
        ]

    @contextlib.contextmanager
    def feeding(self, on_failure: Callable[[str, Exception], None]) -> Iterator[None]:
        """Serves readers, from threads that call `on_failure` with their name and any error."""
        running = functools.partial(background.running, "the feeder", on_failure=on_failure)
        with contextlib.ExitStack() as threads:
            for feeder in self._feeders:
                threads.enter_context(running(feeder.run, ask_to_finish=feeder.end))
            yield

    @property
    def is_full(self) -> bool:
        """Whether it holds its capacity."""
        return self._catalog.steps >= self._buffer.capacity_steps

    @property
    def table_steps(self) -> dict[str, int]:
        """How many steps readers can have, under the buffer's name."""
        return {self._buffer.name: self._catalog.steps}

    @property
    def table_bytes(self) -> dict[str, int]:
        """How many bytes those take on disk."""
        return {self._buffer.name: self._catalog.bytes}

    @property
    def contents(self) -> Contents:
        """How many blocks it holds, how far their rows have been numbered, and how it draws."""
        newest_steps = self._buffer.newest_steps or 0
        newest_blocks = 0
        if newest_steps:
            newest_blocks = self._catalog.count_from(self._arrived_rows - newest_steps)
        return Contents(
            blocks=len(self._catalog),
            arrived_rows=self._arrived_rows,
            newest_steps=newest_steps,
            newest_blocks=newest_blocks,
            draws_ahead=self._feeders[0].draws_ahead,
        )

    def plan(self, layout: Layout) -> Plan:
        """Prepares the empty store for such rows. Raises `ConfigError` if they would not fit."""
        block_format = sizing.plan_blocks(self._buffer, layout)
        open_bytes = budget.open_block_bytes_on_disk(self._buffer)
        sizing.check_disk(self._buffer, block_format, open_bytes, self._archive.folder)
        self._block_format = block_format
        self._requests = BlockRequests(block_format, packs=True)
        self._index_column = [field.name for field in block_format.fields].index(INDEX)
        for draws in self._draws:
            draws.requests = DrawRequests(block_format, unpacks=self._buffer.is_reverb_readable)
        that_fit = _BYTES_AHEAD // block_format.nbytes
        self._draws_ahead = min(max(that_fit, _LEAST_DRAWS_AHEAD), _MOST_DRAWS_AHEAD)
        if self._priorities is not None:
            self._priorities.plan(block_format)
        return Plan(block_format, open_bytes)

    def adopt_archive(self) -> int:
        """Serves the archive's blocks, which have its format. Returns how many rows have come."""
        entries, given = _newest_blocks(list(self._archive.indexes()), self._buffer.capacity_steps)
        keys = self._next_key + np.arange(len(entries))
        self._next_key += len(entries)
        priorities = np.ones(len(entries))
        if self._priorities is not None:
            priorities = self._priorities.add_archived(keys, entries, given)
        self._catalog.load(keys, entries, priorities)
        writers, _ = split_source(entries["source"])
        self._adopted_writers = set(np.unique(writers).tolist())
        self._arrived_rows = int(entries["arrived_rows"].max(initial=0))
        return self._arrived_rows

    def take_last_rows(self, writer: int) -> Iterator[archived_rows.ArchivedRows]:
        """Yields the last adopted block of each of a writer's environments, the first time only."""
        if writer not in self._adopted_writers:
            return
        self._adopted_writers.remove(writer)
        sources = range(source_id(writer, 0), source_id(writer + 1, 0))
        for entry in self._catalog.last_entries(sources):
            with contextlib.suppress(DataError):  # The damage is reported when the block is drawn.
                block = archive_files.read_block(self._archive.folder, entry)
                yield archived_rows.decode(block, self._block_format, with_context=True)

    def put(self, block: Block) -> None:
        """Compresses and lists a block and, if it is full, appends it to the archive."""
        earlier = self._partial_blocks.pop(block.rows.source, None)
        if earlier is not None and earlier.id == block.replaces:
            self._replaced_keys.append(earlier.key)
        elif earlier is not None:
            self._append(earlier.key, earlier.saved)
        key = self._next_key
        self._next_key += 1
        chunk = self._requests.make_chunk(block)
        saved = self._describe(block, chunk)
        priority = 1.0 if self._priorities is None else self._priorities.add(block, key)
        self._catalog.add(key, Listing(saved.entry, chunk), priority)
        self._has_new_blocks = True
        if block.rows.row_count == self._block_format.length:
            self._append(key, saved)
        else:
            self._partial_blocks[block.rows.source] = _PartialBlock(block.id, key, saved)

    def append_partial_blocks(self) -> None:
        """Appends the blocks that it has held back to the archive. None may be replaced later."""
        for partial in self._partial_blocks.values():
            self._append(partial.key, partial.saved)
        self._partial_blocks.clear()
        self.commit()
        self._catalog.settle()

    def finish_restoring(self) -> None:
        """Lets the feeders begin at the next `commit`."""
        self._is_restoring = False
        if self._priorities is not None:
            self._priorities.finish_restoring()

    def commit(self) -> None:
        """Has all later draws cover what was put, less what was evicted or replaced."""
        self._remove(self._replaced_keys)
        self._replaced_keys = []
        if self._first_file != self._archive.numbers.start:
            self._first_file = self._archive.numbers.start
            self._forget(self._catalog.remove_files_before(self._first_file))
        self._forget(self._catalog.evict(self._buffer.capacity_steps))
        if self._has_new_blocks:
            self._has_new_blocks = False
            self._catalog.show_new_blocks()
        if self._priorities is not None:
            self._priorities.record_inserted()
        if self._buffer.newest_steps:
            self._draws[-1].from_arrival = self._arrived_rows - self._buffer.newest_steps
        for feeder in self._feeders:
            feeder.most_unconfirmed = 0 if self._is_restoring else self._draws_ahead

    def clear(self) -> None:
        """Waits until no reader can have any block that was put. The journal clears the archive."""
        self._partial_blocks.clear()
        self._forget(self._catalog.clear())
        for feeder in self._feeders:
            feeder.discard()

    def put_back(self, request: PutBack) -> bool:
        """Takes nothing back, since sampling removes nothing."""
        return False

    def update_priorities(self, priorities: dict[int, float]) -> None:
        """Gives all the steps of each block one priority, by the block's key."""
        if self._priorities is not None:
            self._priorities.update_blocks(priorities)

    def set_block_priorities(self, priorities: dict[int, float]) -> None:
        """Sets the priorities by which blocks are drawn, by key. Any thread may call it."""
        self._catalog.set_priorities(priorities)

    def save(self, *, final: bool) -> None:
        """Does nothing, since the journal has every row that its archive does not."""

    def _describe(self, block: Block, chunk: bytes) -> SavedBlock:
        assert block.notes is not None
        context = self._block_format.context
        indices = block.columns[self._index_column]
        context_rows = int(np.count_nonzero(indices[:context] != PADDING))
        end = context + block.rows.row_count
        given = block.notes.priorities[context - context_rows : end]
        if np.isnan(given).all():
            given = given[:0]
        self._arrived_rows = max(self._arrived_rows, int(block.notes.arrivals[end - 1]) + 1)
        entry = Entry(
            *block.rows,
            context_rows=context_rows,
            steps=block.steps,
            first_arrival=int(block.notes.arrivals[context]),
            arrived_rows=self._arrived_rows,
            priority_count=len(given),
            bytes=len(chunk),
        )
        return SavedBlock(entry, given.astype(PRIORITY), chunk)

    def _append(self, key: int, block: SavedBlock) -> None:
        self._catalog.record_archived(key, self._archive.append(block, self._block_format))

    def _remove(self, keys: list[int]) -> list[int]:
        removed = self._catalog.remove(keys)
        self._forget(removed)
        return removed

    def _forget(self, keys: list[int]) -> None:
        if keys and self._priorities is not None:
            self._priorities.remove(keys)


def _newest_blocks(indexes: list[FileIndex], capacity_steps: int) -> tuple[np.ndarray, np.ndarray]:
    """Returns the entries and priorities of the blocks that fill the capacity, as they came."""
    indexes = [archive_files.index_of(None, []), *indexes]
    entries = np.concatenate([index.entries for index in indexes])
    given = np.concatenate([index.priorities for index in indexes])
    # A partial block is appended to the archive later than the buffer gets it.
    order = np.argsort(entries["arrived_rows"], kind="stable")
    steps = entries["steps"][order]
    newer_steps = steps.sum() - steps.cumsum()
    order = order[newer_steps < capacity_steps]
    counts = entries["priority_count"]
    old_starts = (counts.cumsum() - counts)[order]
    new_starts = counts[order].cumsum() - counts[order]
    shifts = np.repeat(old_starts - new_starts, counts[order])
    return entries[order], given[np.arange(len(shifts)) + shifts]
