"""The store that keeps blocks in memory, as the items of Reverb tables.

A block is a run of rows, and a row is one time step of one environment.
"""

import functools
from collections.abc import Callable, Sequence

from sluice_client.network.connection import Connection
from sluice_client.network.insert_stream import InsertStream
from sluice_client.waiting import Wait, retry
from sluice_client.wire import chunks
from sluice_client.wire.blocks import BlockFormat
from sluice_client.wire.commands import PutBack
from sluice_client.wire.layout import Layout
from sluice_client.wire.state import Contents
from sluice_client.wire.tables import NORMALIZATION_TABLE, tables_of
from sluice_core.once_log import OnceLog
from sluice_core.replay_spec import BufferSpec

from .. import process_memory
from . import budget, sizing
from .block_requests import BlockRequests
from .interface import Block, Plan, Priorities
from .ledger import Ledger, ReadBlock
from .newest_blocks import NewestBlocks
from .read_positions import ReadPositions

_SEND_BYTES = 1 << 20  # `put` sends this much at once, which Reverb takes while more is cut.
_COMMIT_BYTES = 8 << 20  # And it commits after this much.


class MemoryStore:
    """A `Store` that fills the buffer's table and, if the buffer asks, the normalization table.

    A block goes to both tables, and to that of the newest steps, in one request, so that they share
    its memory. Ingest's thread makes all calls but `set_block_priorities`.

    Args:
        connection: To this server's own Reverb.
        stream: Carries inserts over that connection.
        buffer: The buffer to hold.
        priorities: The steps' priorities, or None if the buffer is sampled uniformly.
        read_positions: How far the normalization table was read before a restart, or None if that
            table is not fed or the buffer is not saved.
        on_read: Is told of the blocks that readers have taken out of a table that is read once.
    """

    keeps_order = False
    unread_steps = 0  # It promises none, since it may evict any.

    # `plan` sets these, before any block comes.
    _block_format: BlockFormat
    _requests: BlockRequests

    def __init__(
        self,
        connection: Connection,
        stream: InsertStream,
        buffer: BufferSpec,
        priorities: Priorities | None,
        read_positions: ReadPositions | None,
        *,
        on_read: Callable[[list[ReadBlock]], None] = lambda blocks: None,
    ) -> None:
        self._connection = connection
        self._stream = stream
        self._buffer = buffer
        self._table = buffer.name
        self._on_read = on_read
        self._priorities = priorities
        self._read_positions = read_positions
        self._unsent: list[bytes] = []
        self._unsent_bytes = 0
        self._unsent_items = 0
        self._uncommitted_bytes = 0
        self._ledgers = {self._table: Ledger(buffer.capacity_steps, read_once=buffer.read_once)}
        if buffer.feeds_normalization_table:
            self._ledgers[NORMALIZATION_TABLE] = Ledger(buffer.capacity_steps, read_once=True)
        self._table_names = list(self._ledgers)
        self._arrived_rows = 0
        self._newest = NewestBlocks(buffer.newest_steps or 0)
        self._newest_table = tables_of(buffer.name).newest_blocks
        self._has_read_once_table = any(ledger.read_once for ledger in self._ledgers.values())
        self._once_log = OnceLog()

    @property
    def can_replace_blocks(self) -> bool:
        """Whether a block can be replaced, which it cannot if a reader may have consumed it."""
        return not self._has_read_once_table

    @property
    def must_see_every_row(self) -> bool:
        """Whether it saves read positions, by which a row that it never got counts as read."""
        return self._read_positions is not None

    @property
    def is_full(self) -> bool:
        """Whether the buffer's table holds its capacity, or as much as its memory allows."""
        return self._ledgers[self._table].is_full

    @property
    def table_steps(self) -> dict[str, int]:
        """How many steps each table holds."""
        return {table: ledger.steps for table, ledger in self._ledgers.items()}

    @property
    def table_bytes(self) -> dict[str, int]:
        """How many bytes each table's blocks take, compressed."""
        return {table: ledger.bytes for table, ledger in self._ledgers.items()}

    @property
    def contents(self) -> Contents:
        """How many blocks its tables hold, and how far their rows have been numbered."""
        return Contents(
            blocks=len(self._ledgers[self._table]),
            arrived_rows=self._arrived_rows,
            newest_steps=self._newest.rows,
            newest_blocks=len(self._newest),
        )

    def plan(self, layout: Layout) -> Plan:
        """Prepares the empty store for such rows. Raises `ConfigError` if memory would run out."""
        block_format = sizing.plan_blocks(self._buffer, layout)
        limits = budget.divide(self._buffer, block_format, process_memory.usable_bytes())
        self._block_format = block_format
        self._requests = BlockRequests(block_format, packs=not self._buffer.is_reverb_readable)
        if self._priorities is not None:
            self._priorities.plan(block_format)
        for ledger in self._ledgers.values():
            ledger.limit_memory(limits.table_bytes, budget.block_overhead_bytes(block_format))
        return Plan(block_format, limits.open_block_bytes)

    def put(self, block: Block) -> None:
        """Compresses a block into the next request. After many blocks, waits for a `commit`."""
        unread: Block | None = block
        if self._read_positions is not None:
            unread = self._read_positions.unread_part(block, self._block_format)
        if unread is block:
            self._add_to_request(block, self._table_names)
        else:
            self._add_to_request(block, [self._table])
            if unread is not None:
                self._add_to_request(unread, [NORMALIZATION_TABLE])
        if self._uncommitted_bytes >= _COMMIT_BYTES:
            self.commit()
        elif self._unsent_bytes >= _SEND_BYTES:
            self._send()

    def finish_restoring(self) -> None:
        """Notes that later blocks are new, so that no reader can have had their rows."""
        if self._read_positions is not None:
            self._read_positions.finish_restoring()
        if self._priorities is not None:
            self._priorities.finish_restoring()

    def commit(self) -> None:
        """Waits until the tables hold what was put, less what was evicted or replaced."""
        self._send()
        self._uncommitted_bytes = 0
        wait = Wait("Reverb to take new blocks")
        self._stream.wait_until_confirmed(wait)
        if self._priorities is not None:
            self._priorities.record_inserted()
        # Calls are retried, because one outlasts its deadline if this process is suspended in it.
        tables = retry(self._connection.tables, wait) if self._has_read_once_table else {}
        for table, ledger in self._ledgers.items():
            if ledger.read_once:
                self._on_read(ledger.remove_read(blocks_left=tables[table].size))
            evicted_keys = [] if self._buffer.is_queue else ledger.evict()
            if evicted_keys and ledger.steps < self._buffer.capacity_steps:
                self._warn_of_memory(ledger)
            elif evicted_keys and ledger.read_once:
                self._warn_of_overflow(table)
            self._delete(table, ledger.take_replaced() + evicted_keys, wait)
        self._delete(self._newest_table, self._newest.evict(self._arrived_rows), wait)

    def clear(self) -> None:
        """Waits until the tables are empty."""
        self.commit()
        wait = Wait("Reverb to remove every block")
        for table, ledger in self._ledgers.items():
            self._delete(table, ledger.clear(), wait)

    def put_back(self, request: PutBack) -> bool:
        """Takes nothing back, since only a queue promises to drop nothing."""
        return False

    def stop_reads(self) -> None:
        """Empties the buffer's read-once table, after which `on_read` has seen every read."""
        self._empty_table(self._table)

    def update_priorities(self, priorities: dict[int, float]) -> None:
        """Gives all the steps of each block one priority, by the block's key."""
        if self._priorities is not None:
            self._priorities.update_blocks(priorities)

    def set_block_priorities(self, priorities: dict[int, float]) -> None:
        """Sets the priorities by which Reverb draws blocks, by key. Any thread may call it."""
        call = functools.partial(self._connection.prioritize, self._table, priorities)
        retry(call, Wait("Reverb to take new priorities"))

    def save(self, *, final: bool) -> None:
        """Saves the read positions at the final call. The blocks are restored from the journal."""
        if final and self._read_positions is not None:
            self._save_read_positions(self._read_positions)

    def _add_to_request(self, block: Block, tables: Sequence[str]) -> None:
        key = chunks.new_key()
        priority = self._priority_for(block, key) if self._table in tables else 1.0
        ledgers = [self._ledgers[table] for table in tables]
        if block.notes is not None:
            last_row = self._block_format.context + block.rows.row_count - 1
            last_arrival = int(block.notes.arrivals[last_row])
            self._arrived_rows = max(self._arrived_rows, last_arrival + 1)
            if self._newest.rows:
                self._newest.add(key, last_arrival)
                tables = [*tables, self._newest_table]
        request = self._requests.make(block, key, tables, priority)
        for ledger in ledgers:
            ledger.add(block, key, request.stored_bytes)
        self._unsent.append(request.serialized)
        self._unsent_bytes += len(request.serialized)
        self._unsent_items += len(tables)
        self._uncommitted_bytes += len(request.serialized) + sizing.BLOCK_OVERHEAD_BYTES

    def _priority_for(self, block: Block, key: int) -> float:
        if self._buffer.is_queue:  # Its table gives out the lowest first.
            return block.id
        return 1.0 if self._priorities is None else self._priorities.add(block, key)

    def _send(self) -> None:
        if self._unsent:
            self._stream.send_serialized(b"".join(self._unsent), self._unsent_items)
        self._unsent = []
        self._unsent_bytes = 0
        self._unsent_items = 0

    def _save_read_positions(self, read_positions: ReadPositions) -> None:
        """Saves how far the normalization table was read. It empties it first, to miss no read."""
        blocks_read = self._empty_table(NORMALIZATION_TABLE)
        unread = self._ledgers[NORMALIZATION_TABLE].rows_by_key().values()
        read_positions.save(unread, any_was_read=blocks_read > 0)

    def _empty_table(self, table: str) -> int:
        """Empties a read-once table, and leaves its ledger with the blocks that nobody took.

        Returns how many blocks readers have taken since the start.
        """
        self.commit()
        ledger = self._ledgers[table]
        wait = Wait(f"Reverb to empty {table}")
        before = retry(self._connection.tables, wait)[table]
        self._delete(table, list(ledger.rows_by_key()), wait)
        after = retry(self._connection.tables, wait)[table]
        blocks_read = after.limiter.samples.completed
        blocks_read_meanwhile = blocks_read - before.limiter.samples.completed
        self._on_read(ledger.remove_read(blocks_left=max(before.size - blocks_read_meanwhile, 0)))
        return blocks_read

    def _delete(self, table: str, keys: list[int], wait: Wait) -> None:
        if not keys:
            return
        retry(functools.partial(self._connection.delete, table, keys), wait)
        if table == self._table:
            self._delete(self._newest_table, self._newest.remove(keys), wait)
            if self._priorities is not None:
                self._priorities.remove(keys)

    def _warn_of_memory(self, ledger: Ledger) -> None:
        self._once_log.warn(
            "Replay has reached its %.0f MB of memory with %d steps, fewer than "
            "%s, so its oldest blocks are being evicted early. If most "
            "blocks are short, as when writers send few steps each, lower replay.block_length "
            "or raise replay.open_blocks_mb. Otherwise give the server more memory.",
            ledger.limit_bytes / 1e6,
            ledger.steps,
            self._buffer.key("capacity_steps"),
        )

    def _warn_of_overflow(self, table: str) -> None:
        self._once_log.warn(
            "%s is full, so its oldest steps are being dropped unread. "
            "Read it more often, or raise %s.",
            table,
            self._buffer.key("capacity_steps"),
            about=table,
        )
