"""Moves the rows of a buffer on disk from the journal's messages to its archive of blocks.

A row is one time step of one environment, and a block is a run of one environment's rows. A new row
is saved twice: at once in its message, and later in its block. Now and then the archiver ends every
block, and has the journal drop the messages. So the disk holds each older row once, and a start
replays only the few messages since then.
"""

import logging

from sluice_client.wire.message import Message

from ..durability.journal import Journal
from ..store import sizing
from ..store.interface import ArchivingStore
from .cutter import Cutter

_log = logging.getLogger("sluice")

# A start replays each of these in about a second.
_MOST_ROW_BYTES = 128 << 20
_MOST_ROWS = 1 << 19
_MOST_MESSAGES = 4096
_LEAST_TIMES_PER_CAPACITY = 16  # Files are evicted whole, so each must be a small part.
# Each time leaves a short block for each environment, so it is put off until they have had more.
_LEAST_BLOCKS_PER_ENV = 4


class Archiver:
    """Decides when to archive, and lets blocks go on from archived ones after a start.

    It belongs to the thread that runs the pipeline. Its methods block on the disk, and raise
    `SluiceError` if they cannot write. Make it before the journal is restored.
    """

    def __init__(self, store: ArchivingStore, journal: Journal, capacity_steps: int) -> None:
        self._store = store
        self._journal = journal
        journal.expects_blocks = True
        self._capacity_steps = capacity_steps
        self._messages = 0  # Since the last time, as are the rows.
        self._rows = 0
        self._is_rewriting = False

    def adopt_archive(self, cutter: Cutter) -> bool:
        """Serves the archive as it is, unless its blocks have another format than the cutter's.

        Returns whether it did. If not, the caller must give the cutter every archived row.
        """
        self._is_rewriting = self._journal.archive.block_format != cutter.block_format
        if self._is_rewriting:
            _log.info(
                "The config asks for other blocks than %s has, so its rows are being rewritten.",
                self._journal.archive.folder,
            )
        else:
            cutter.arrived_rows = self._store.adopt_archive()
        return not self._is_rewriting

    def prepare_for(self, message: Message, cutter: Cutter) -> None:
        """Counts a message that is about to be cut, and gives the cutter the rows before it."""
        if not message.header.calls:
            return
        self._messages += 1
        self._rows += message.kinds.size
        for rows in self._store.take_last_rows(message.header.writer):
            cutter.take_as_context(rows)

    def archive_if_due(self, cutter: Cutter) -> None:
        """Replaces the journal's messages with blocks, if many have come and been cut."""
        if not self._is_due(cutter):
            return
        for block in cutter.finish_all():
            self._store.put(block)
        self._store.append_partial_blocks()
        self._journal.replace_messages_with_blocks()
        self._messages = 0
        self._rows = 0
        self._is_rewriting = False

    def _is_due(self, cutter: Cutter) -> bool:
        if self._is_rewriting:
            return True
        block_format = cutter.block_format
        has_many = (
            self._rows * block_format.layout.row_bytes >= _MOST_ROW_BYTES
            or self._rows > min(_MOST_ROWS, self._capacity_steps // _LEAST_TIMES_PER_CAPACITY)
            or self._messages >= _MOST_MESSAGES
        )
        if not has_many:
            return False
        to_fill_blocks = _LEAST_BLOCKS_PER_ENV * cutter.present_envs * block_format.length
        most = sizing.most_unarchived_rows(self._capacity_steps, block_format, cutter.limit_bytes)
        return self._rows >= min(to_fill_blocks, most)
