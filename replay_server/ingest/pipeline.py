"""Takes each message through its stages: decode, drop duplicates, check, journal, cut, store.

A row is one time step of one environment, and a message is the rows that a writer sends at once.
The journal is the log of messages on disk.
"""

import logging
from collections.abc import Iterable

from sluice_client.errors import ConfigError, DataError
from sluice_client.wire import message as messages
from sluice_client.wire import priorities
from sluice_client.wire.blocks import BlockFormat
from sluice_client.wire.layout import Layout
from sluice_client.wire.message import Header
from sluice_client.wire.state import WriterState

from ..durability.journal import Journal
from ..durability.journal_files import Mark
from ..store.interface import Block, Store
from .checker import MessageChecker
from .cutter import Cutter
from .duplicates import DuplicateFilter
from .episode_log import EpisodeLog
from .liveness import Liveness
from .step_counter import StepCounter

_log = logging.getLogger("sluice")

_DROPS_LOGGED_IN_FULL = 10  # After these, a drop is logged only when the count is a power of two.


class Pipeline:
    """Turns the messages of all writers into blocks in one store.

    One thread uses it at a time. It reads no clock: `now` is the caller's time, in seconds.

    Args:
        store: Where the blocks go.
        journal: Where messages are saved. With None, nothing is. With one, call `restore` first.
        layout: The layout that rows must have. None takes it from the first message.
        silence_seconds: How long a writer may be silent before it counts as dead.

    Attributes:
        episode_log: The episode results that writers have reported.
        durable_steps: How many steps had been received when the journal was last synced.
        synced_at: The time of the last `sync`.
        publish_soon: Set when a writer is waiting to see what became of its message. The caller
            clears it when it has published the server's state.
    """

    def __init__(
        self,
        store: Store,
        journal: Journal | None,
        *,
        layout: Layout | None,
        silence_seconds: float,
    ) -> None:
        self.episode_log = EpisodeLog()
        self.durable_steps = 0
        self.synced_at = 0.0
        self.publish_soon = False
        self._liveness = Liveness(silence_seconds)
        self._duplicates = DuplicateFilter()
        self._checker = MessageChecker(layout, store.plan_blocks)
        self._journal = journal
        self._cutter = Cutter(can_replace_blocks=store.can_replace_blocks)
        self._store = store
        self._steps = StepCounter()
        self._synced_sequence_numbers: dict[int, int] = {}
        self._dropped_messages = 0

    def receive(self, data: bytes, now: float) -> None:
        """Takes one message from a writer through every stage. A bad one is logged and dropped.

        Waits while the journal or the store is busy, and raises `SluiceError` if either fails.
        """
        header = None
        try:
            header = messages.decode_header(data)
            self._record_arrival(header, now)
            if self._duplicates.is_duplicate(header.writer, header.sequence_number):
                return
            message = messages.decode(data, header)
            block_format = self._checker.check(message)
        except (DataError, ConfigError) as error:
            self.drop(error, header)
            return
        if self._journal is not None and header.sequence_number:  # A heartbeat is not saved.
            self._journal.append(data, message.steps)
        self._put(self._cutter.cut(message, block_format))
        self._record_accepted(header)
        if not header.imported:
            self.episode_log.add(message)
        if header.closed:
            self.episode_log.abandon(header.writer)
            self._put(self._cutter.remove_writer(header.writer))
            self.sync(now)
        elif header.make_available:
            self._put(self._cutter.make_available(header.writer))

    def restore(self, now: float) -> None:
        """Takes the journal's messages through the same stages, except for journaling them.

        Waits until all of them have been read. Raises `ConfigError` if they are another run's.
        """
        if self._journal is None:
            return
        for data in self._journal.restore():
            message = messages.decode(data)
            header = message.header
            if self._duplicates.is_duplicate(header.writer, header.sequence_number):
                continue
            block_format = self._checker.check_restored(message)
            self._put(self._cutter.cut(message, block_format))
            self._record_accepted(header)
            self._liveness.record_restored(header, now)
            if header.closed:
                self._put(self._cutter.remove_writer(header.writer))
        # The marks also cover the messages that have been evicted or damaged.
        for writer, mark in self._journal.marks.items():
            self._duplicates.record(writer, mark.sequence_number)
            self._steps.record(writer, mark.steps)
        for writer in self._liveness.listed_writers():
            self._put(self._cutter.make_available(writer))
        self.sync(now)

    def receive_priorities(self, data: bytes) -> None:
        """Passes a reader's new priorities to the store. A bad update is logged and dropped."""
        try:
            self._store.update_priorities(priorities.decode(data))
        except (DataError, ConfigError) as error:
            self.drop(error)

    def drop(self, error: Exception, header: Header | None = None) -> None:
        """Logs why a message cannot be used and, given its `header`, marks its writer as failed.

        A failed writer never counts as alive again, and finds the error in the server's state.
        """
        if header is not None:
            self._liveness.mark_failed(header.writer, str(error))
            self._give_up_on(header.writer)
            self.publish_soon = True
        self._dropped_messages += 1
        count = self._dropped_messages
        if count <= _DROPS_LOGGED_IN_FULL or count.bit_count() == 1:
            sender = "an unknown writer" if header is None else repr(header.name)
            _log.error("Dropped a message from %s (%d so far): %s.", sender, count, error)

    def check_timeouts(self, now: float) -> None:
        """Stops waiting for the rows of writers that have been silent for too long."""
        timeouts = self._liveness.check_timeouts(now)
        for writer in timeouts.died:
            status = self._liveness.status(writer)
            _log.warning(
                "%s has been silent for %.0f s. Going on without it.",
                status.name,
                status.silent_seconds,
            )
            self._give_up_on(writer)
        for writer in timeouts.expired:
            self._put(self._cutter.remove_writer(writer))

    def sync(self, now: float) -> None:
        """Waits until every accepted message is on the disk, if there is a journal."""
        self.synced_at = now
        if self._journal is None:
            return
        sequence_numbers = dict(self._duplicates.last_sequence_numbers)
        marks = {
            writer: Mark(sequence_number, self._steps.steps_of(writer))
            for writer, sequence_number in sequence_numbers.items()
        }
        self._journal.sync(marks)
        self._synced_sequence_numbers = sequence_numbers
        self.durable_steps = self._steps.total

    @property
    def block_format(self) -> BlockFormat | None:
        """The format of the buffer's blocks, or None until the layout of its rows is known."""
        return self._checker.block_format

    @property
    def total_steps(self) -> int:
        """How many steps writers have sent over the whole run, not counting imported ones."""
        return self._steps.total

    def writer_states(self) -> dict[int, WriterState]:
        """What the stages know of each recent writer, in the form in which it is published."""
        return {writer: self._writer_state(writer) for writer in self._liveness.listed_writers()}

    def _writer_state(self, writer: int) -> WriterState:
        status = self._liveness.status(writer)
        sequence_number = self._duplicates.last_sequence_numbers.get(writer, 0)
        # Without a journal, a message is as safe as it will ever be once it has been accepted.
        durable = (
            sequence_number
            if self._journal is None
            else self._synced_sequence_numbers.get(writer, 0)
        )
        return WriterState(
            name=status.name,
            envs=status.envs,
            sequence_number=sequence_number,
            durable=durable,
            steps=self._steps.steps_of(writer),
            has_unavailable_rows=self._cutter.has_unavailable_rows(writer),
            alive=status.alive,
            problem=status.problem,
            silent_seconds=status.silent_seconds,
            stats=status.stats,
        )

    def _record_arrival(self, header: Header, now: float) -> None:
        is_joining = not self._liveness.status(header.writer).alive
        if is_joining or header.make_available or header.closed:
            self.publish_soon = True
        self._liveness.record_message(header, now)

    def _record_accepted(self, header: Header) -> None:
        self._duplicates.record(header.writer, header.sequence_number)
        if not header.imported:
            self._steps.record(header.writer, header.steps)

    def _give_up_on(self, writer: int) -> None:
        """Expects no more rows from a writer, but keeps its context rows in case some come."""
        self.episode_log.abandon(writer)
        self._put(self._cutter.make_available(writer))

    def _put(self, blocks: Iterable[Block]) -> None:
        for block in blocks:
            self._store.put(block)
