"""The store of a queue: it gives each block out once and in order, and never evicts one.

A block is a run of rows, and a row is one time step of one environment.

How far the queue has been read is saved about once a second. After a crash, the rows that were read
since then are therefore in the queue again, and none is missing.
"""

import logging
from pathlib import Path

import msgspec
import numpy as np
from google.protobuf.message import DecodeError

from sluice_client.errors import DataError
from sluice_client.reading.decoding import decode
from sluice_client.wire import reverb_protocol
from sluice_client.wire.blocks import CONTEXT, KIND, BlockFormat
from sluice_client.wire.commands import PutBack
from sluice_client.wire.layout import Layout, RowKind
from sluice_client.wire.state import Contents
from sluice_core.runs import storage

from .interface import Block, Plan
from .memory_store import MemoryStore
from .queue_position import QueuePosition, Row, SavedPosition
from .read_positions import without_first_rows

_log = logging.getLogger("sluice")

VERSION = 1
FILE = "queue.json"


class QueueStore:
    """A `Store` that keeps its blocks in a `MemoryStore`, and saves how far they were read.

    Args:
        blocks: An empty store for the queue.
        position: What that store tells of each block that is read.
        folder: Where the position is saved, and loaded from at once. With None, it is not saved.
    """

    can_replace_blocks = False
    must_see_every_row = False  # It keeps its order, so no row waits in an unfinished block.
    keeps_order = True

    _block_format: BlockFormat  # `plan` sets it, before any block comes.

    def __init__(self, blocks: MemoryStore, position: QueuePosition, folder: Path | None) -> None:
        self._blocks = blocks
        self._position = position
        self._path = None if folder is None else folder / FILE
        self._saved = self._load()
        # While it restores the rows up to the last that was read: those of them that are unread.
        self._restored_unread: list[Block] | None = [] if self._saved.last_read_row else None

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

    @property
    def contents(self) -> Contents:
        """How many blocks it holds."""
        return self._blocks.contents

    def plan(self, layout: Layout) -> Plan:
        """Prepares the empty store for such rows. Raises `ConfigError` if they would not fit."""
        plan = self._blocks.plan(layout)
        self._block_format = plan.block_format
        return plan

    def put(self, block: Block) -> None:
        """Adds a block.

        A restore also puts the blocks that were read before the restart. So when the one with the
        last row that was read comes, the queue is emptied, and only the unread rows are put again.
        """
        self._blocks.put(block)
        if self._restored_unread is None:
            return
        first_unread = self._saved.first_unread(block.rows)
        if first_unread is not None:
            self._restored_unread.append(self._copy(block, first_unread - block.rows.first))
        if self._saved.has_last_read_row(block.rows):
            self._blocks.clear()
            self._position.start_after(Row(block.rows.source, block.rows.last))
            for unread in self._restored_unread:
                self._put_again(unread)
            self._restored_unread = None

    def finish_restoring(self) -> None:
        """Stops looking for the last row that was read. If it never came, all rows are later."""
        self._restored_unread = None

    def commit(self) -> None:
        """Waits until readers can have all that was put, and learns how far they have read."""
        self._blocks.commit()

    def clear(self) -> None:
        """Waits until the queue is empty. No block that was read before can then be put back."""
        self._blocks.clear()
        self._position.start_after(None)

    def put_back(self, request: PutBack) -> bool:
        """Returns a block's unread rows to their place, if it knows the block as one just read."""
        self.commit()
        read = self._position.claim_read_block(request.key)
        if read is None or request.read_rows >= read.rows.row_count:
            return False
        try:
            columns = decode(self._block_format, [reverb_protocol.Chunk.FromString(request.chunk)])
        except (DataError, DecodeError):
            return False
        context = self._block_format.context
        columns[CONTEXT][context:] = False
        steps = np.count_nonzero(columns[KIND][context:] == RowKind.STEP.value)
        block = Block(read.id, None, list(columns.values()), steps, read.rows)
        self._put_again(self._copy(block, request.read_rows))
        self.commit()
        return True

    def update_priorities(self, priorities: dict[int, float]) -> None:
        """Does nothing, since a queue has no priorities."""

    def set_block_priorities(self, priorities: dict[int, float]) -> None:
        """Does nothing, since a queue is read in order."""

    def save(self, *, final: bool) -> None:
        """Saves the position if it has moved. Raises `SluiceError` if it cannot be written."""
        if self._path is None:
            return
        if final:
            self._blocks.stop_reads()
        position = self._position.to_save()
        if position.last_read_row is not None and position != self._saved:
            storage.write_record(self._path, VERSION, msgspec.to_builtins(position))
            self._saved = position

    def _put_again(self, block: Block) -> None:
        self._position.record_put_back(block.id, block.rows)
        self._blocks.put(block)

    def _copy(self, block: Block, read_rows: int) -> Block:
        """Returns a copy of a block, without so many of its first rows."""
        copy = block._replace(columns=[column.copy() for column in block.columns])
        return without_first_rows(copy, read_rows, self._block_format) if read_rows else copy

    def _load(self) -> SavedPosition:
        if self._path is None or not self._path.exists():
            return SavedPosition()
        try:
            return msgspec.convert(storage.read_record(self._path, VERSION), SavedPosition)
        except DataError as error:
            kept_as = storage.set_aside(self._path)
            _log.warning(
                "Saved replay is damaged: %s. Kept the file as %s. No step is lost, but the queue "
                "gives out again those that were read and are still in its journal.",
                error,
                kept_as,
            )
            return SavedPosition()
