"""The store of a queue: it gives each block out once and in order, and never evicts one.

A block is a run of rows, and a row is one time step of one environment.

The journal from which a server restores holds rows whether they were read or not. But a restore
puts them in the order in which they first came, so the last row that was read says where the queue
goes on. That row is saved about once a second. After a crash, the rows that were read since then
are therefore in the queue again, and none is missing.
"""

import logging
from pathlib import Path
from typing import NamedTuple

from sluice_client.errors import DataError
from sluice_client.wire.blocks import BlockFormat
from sluice_client.wire.layout import Layout
from sluice_core.runs import storage

from .interface import Block, Plan
from .memory_store import MemoryStore
from .read_positions import without_first_rows

_log = logging.getLogger("sluice")

VERSION = 1
FILE = "queue.json"


class _Row(NamedTuple):
    source: int  # The writer and the environment.
    number: int  # Its number among that environment's rows.


class QueueStore:
    """A `Store` that keeps its blocks in a `MemoryStore`, and remembers how far they were read.

    Args:
        blocks: An empty store that is read once, and does not evict.
        folder: Where the position is saved, and loaded from at once. With None, it is not saved.
    """

    can_replace_blocks = False
    must_see_every_row = False  # It keeps its order, so no row waits in an unfinished block.
    keeps_order = True

    def __init__(self, blocks: MemoryStore, folder: Path | None) -> None:
        self._blocks = blocks
        self._path = None if folder is None else folder / FILE
        self._saved_row = self._load()
        self._row_to_find = self._saved_row  # While it is restoring.
        self._block_format: BlockFormat | None = None

    @property
    def table_steps(self) -> dict[str, int]:
        """How many unread steps it holds, under its table's name."""
        return self._blocks.table_steps

    @property
    def table_bytes(self) -> dict[str, int]:
        """How many bytes those take."""
        return self._blocks.table_bytes

    @property
    def is_full(self) -> bool:
        """Whether the unread steps have reached its capacity, or their memory its limit."""
        return self._blocks.is_full

    @property
    def unread_steps(self) -> int:
        """The steps that the journal must keep, however far they exceed the capacity."""
        return sum(self.table_steps.values())

    def plan(self, layout: Layout) -> Plan:
        """Prepares the empty store for such rows. Raises `ConfigError` if they would not fit."""
        plan = self._blocks.plan(layout)
        self._block_format = plan.block_format
        return plan

    def put(self, block: Block) -> None:
        """Adds a block. A restored one with the last row that was read removes all up to there."""
        rows = block.rows
        row = self._row_to_find
        if row is None or row.source != rows.source or not rows.first <= row.number <= rows.last:
            self._blocks.put(block)
            return
        self._row_to_find = None
        self._blocks.clear()
        if row.number < rows.last:
            assert self._block_format is not None  # Blocks are cut to it.
            read_rows = row.number + 1 - rows.first
            self._blocks.put(without_first_rows(block, read_rows, self._block_format))

    def finish_restoring(self) -> None:
        """Stops looking for the last row that was read. If it never came, all rows are later."""
        self._row_to_find = None

    def commit(self) -> None:
        """Waits until readers can have all that was put, and learns how far they have read."""
        self._blocks.commit()

    def clear(self) -> None:
        """Waits until the queue is empty."""
        self._blocks.clear()

    def update_priorities(self, priorities: dict[int, float]) -> None:
        """Does nothing, since a queue has no priorities."""

    def save(self, *, final: bool) -> None:
        """Saves the position if it has moved. Raises `SluiceError` if it cannot be written."""
        if self._path is None:
            return
        if final:
            self._blocks.stop_reads()
        rows = self._blocks.last_read_rows
        if rows is None or _Row(rows.source, rows.last) == self._saved_row:
            return
        row = _Row(rows.source, rows.last)
        storage.write_record(self._path, VERSION, {"last_read_row": list(row)})
        self._saved_row = row

    def _load(self) -> _Row | None:
        if self._path is None or not self._path.exists():
            return None
        try:
            return _Row(*storage.read_record(self._path, VERSION)["last_read_row"])
        except DataError as error:
            kept_as = storage.set_aside(self._path)
            _log.warning(
                "Saved replay is damaged: %s. Kept the file as %s. No step is lost, but the queue "
                "gives out again those that were read and are still in its journal.",
                error,
                kept_as,
            )
            return None
