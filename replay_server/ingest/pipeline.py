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
from sluice_client.wire.message import Header, LaterFormat, Message
from sluice_client.wire.state import WriterState

from ..durability.archive import Archive
from ..durability.journal import Journal
from ..durability.marks import Mark, WriterMarks
from ..store.interface import Block, Store
from . import checker
from .admission import Admission, Applicant
from .archiver import Archiver
from .cutter import Cutter, least_bytes
from .duplicates import DuplicateFilter
from .episode_log import EpisodeLog
from .liveness import Liveness

_log = logging.getLogger("sluice")

_DROPS_LOGGED_IN_FULL = 10  # After these, a drop is logged only when the count is a power of two.
_RECONNECT_SECONDS = 30.0  # After a restore, a writer that is not back by then counts as left.


class Pipeline:
    """Turns the messages of all writers into blocks in one store.

    One thread uses it at a time. It reads no clock: `now` is the caller's time, in seconds.

    Args:
        store: Where the blocks go.
        journal: Where messages are saved. With None, nothing is. With one, call `restore` first.
        layout: The layout that rows must have. None takes it from the first message.
        silence_seconds: How long a writer may be silent before it counts as dead.
        archiver: Moves rows to the journal's archive, if the store serves them from there.

    Attributes:
        episode_log: The episode results that writers have reported.
        accepted_steps: How many steps it has accepted since the start, imported ones included.
        durable_steps: How many steps had been received when the journal was last synced.
        synced_at: The time of the last `sync`.
        publish_soon: Set when a writer is waiting to see what became of its message. The caller
            clears it when it has published the server's state.
        freed_at: When it last let go of the rows of a writer.
    """

    def __init__(
        self,
        store: Store,
        journal: Journal | None,
        *,
        layout: Layout | None,
        silence_seconds: float,
        archiver: Archiver | None = None,
    ) -> None:
        self.episode_log = EpisodeLog()
        self.accepted_steps = 0
        self.durable_steps = 0
        self.synced_at = 0.0
        self.publish_soon = False
        self.freed_at = 0.0
        self._liveness = Liveness(silence_seconds)
        self._marks = WriterMarks() if journal is None else journal.marks
        self._admission = Admission()
        self._journal = journal
        self._store = store
        self._archiver = archiver
        self._cutter: Cutter | None = None  # There is none until the layout is known.
        if layout is not None:
            self._cutter = self._cutter_for(layout)
        # For each writer with messages that are not synced yet, its last number that is.
        self._durable_numbers: dict[int, int] = {}
        self._reconnect_deadline: float | None = None
        self._dropped_messages = 0

    def receive(self, data: bytes, now: float) -> None:
        """Takes one message from a writer through every stage. A bad one is logged and dropped.

        Waits while the journal or the store is busy, and raises `SluiceError` if either fails.
        """
        header = None
        try:
            header = messages.decode_header(data)
            if self._should_wait_for_room(header, now):
                return
            self._record_arrival(header, now)
            if self._liveness.status(header.writer).problem is not None:
                return  # Taking its later messages would hide that one is missing.
            if self._marks.is_duplicate(header.writer, header.sequence_number):
                if header.closed:
                    self._remove_writer(header.writer, now)
                return
            message = messages.decode(data, header)
            cutter = self._cutter_for(message.layout)
            checker.check(message, cutter.block_format.layout)
            self._admission.admit(self._applicant(header, cutter), cutter.limit_bytes, now)
        except (DataError, ConfigError) as error:
            self.drop(error, header)
            return
        self._cutter = cutter  # Only a message that is accepted decides the layout.
        if self._journal is not None and header.sequence_number:  # A heartbeat is not saved.
            self._journal.append(data, message.steps)
            last_number = self._marks.mark_of(header.writer).sequence_number
            self._durable_numbers.setdefault(header.writer, last_number)
        self._cut(message, cutter)
        self._record_accepted(message, is_counted=False)
        self.accepted_steps += message.steps
        if not header.imported:
            self.episode_log.add(message)
        if header.closed:
            self.episode_log.abandon(header.writer)
            self._remove_writer(header.writer, now)
            self.sync(now)
        elif header.make_available:
            self._put(cutter.make_available(header.writer))
        self._archive_if_due()

    def restore(self, now: float) -> None:
        """Takes the journal's messages through the same stages, except for journaling them.

        Waits until all of them have been read. One that cannot be used is logged, and left where
        it is. Raises `ConfigError` if they are another run's, or a later release's.
        """
        if self._journal is None:
            return
        duplicates = DuplicateFilter()
        saved_messages = self._journal.restore()
        self._restore_archive(self._journal.archive)
        for data, is_counted in saved_messages:
            try:
                message = messages.decode(data)
                self._cutter = self._cutter_for(message.layout)
            except LaterFormat as error:
                raise ConfigError(f"A saved message cannot be read: {error}.") from None
            except DataError as error:
                self._log_drop("the journal", error)
                continue
            header = message.header
            if duplicates.is_duplicate(header.writer, header.sequence_number):
                continue
            duplicates.record(header.writer, header.sequence_number)
            checker.check_restored(message.layout, self._cutter.block_format.layout)
            self._cut(message, self._cutter)
            self._record_accepted(message, is_counted=is_counted)
            self._liveness.record_restored(header, now)
            if header.closed:
                self._remove_writer(header.writer, now)
        self.make_all_available()
        self._archive_if_due()
        self._reconnect_deadline = now + _RECONNECT_SECONDS
        self.sync(now)

    def take_layout(self, layout: Layout) -> None:
        """Gives the buffer this layout if it has none. Raises `ValueError` if it cannot hold it."""
        self._cutter = self._cutter_for(layout)

    def make_all_available(self) -> None:
        """Puts the rows of every writer in the store, without waiting for their blocks to fill."""
        if self._cutter is not None:
            for writer in self._cutter.writers():
                self._put(self._cutter.make_available(writer))

    def clear(self, now: float) -> None:
        """Removes every row, and waits until a crash can no longer bring any back.

        The layout stays, and so does what it knows of the writers, whose old messages are still
        duplicates.
        """
        if self._journal is not None:
            self._journal.clear()
        if self._cutter is not None:
            self._cutter.clear()
        self._store.clear()
        self.freed_at = now

    def receive_priorities(self, data: bytes) -> None:
        """Passes a reader's new priorities to the store. A bad update is logged and dropped."""
        try:
            self._store.update_priorities(priorities.decode(data))
        except (DataError, ConfigError) as error:
            self.drop(error)

    def drop(self, error: Exception, header: Header | None = None) -> None:
        """Logs why a message cannot be used and, given its `header`, marks its writer as failed.

        A failed writer never counts as alive again, and its later messages are ignored. It finds
        the error in the server's state.
        """
        if header is not None:
            self._liveness.mark_failed(header.writer, str(error).removesuffix("."))
            self._admission.release(header.writer)
            self.episode_log.abandon(header.writer)
            self._record_left(header.writer)
            self.publish_soon = True
        self._log_drop("an unknown writer" if header is None else repr(header.name), error)

    def check_timeouts(self, now: float) -> None:
        """Stops waiting for the rows of writers that have been silent for too long."""
        left_writers = []
        for departure in self._liveness.check_timeouts(now):
            left_writers.append(departure.writer)
            if departure.was_alive:
                self.episode_log.abandon(departure.writer)
                _log.warning(
                    "%s has been silent for %.0f s. Going on without it.",
                    departure.name,
                    departure.silent_seconds,
                )
        if self._reconnect_deadline is not None and now >= self._reconnect_deadline:
            self._reconnect_deadline = None
            restored = [] if self._cutter is None else self._cutter.writers()
            left_writers += [writer for writer in restored if writer not in self._liveness.present]
        for writer in left_writers:
            self._admission.release(writer)
            self._record_left(writer)
            self.freed_at = now

    def sync(self, now: float) -> None:
        """Waits until every accepted message is on the disk, if there is a journal."""
        self.synced_at = now
        if self._journal is None:
            self._marks.fill_pages(self._liveness.present)
            return
        self._journal.sync(self._liveness.present, extra_steps=self._store.unread_steps)
        self._durable_numbers.clear()
        self.durable_steps = self._marks.total_steps

    @property
    def block_format(self) -> BlockFormat | None:
        """The format of the buffer's blocks, or None until the layout of its rows is known."""
        return None if self._cutter is None else self._cutter.block_format

    @property
    def total_steps(self) -> int:
        """How many steps writers have sent over the whole run, not counting imported ones."""
        return self._marks.total_steps

    @property
    def left_writers(self) -> int:
        """How many writers have left over the whole run, rounded down to whole pages of marks."""
        return self._marks.paged_writers

    @property
    def open_block_bytes(self) -> int:
        """The memory that is held for rows whose blocks have not ended."""
        return 0 if self._cutter is None else self._cutter.held_bytes

    def writer_states(self) -> dict[int, WriterState]:
        """What the stages know of each recent writer, in the form in which it is published."""
        return {writer: self._writer_state(writer) for writer in self._liveness.listed_writers()}

    def _writer_state(self, writer: int) -> WriterState:
        status = self._liveness.status(writer)
        mark = self._marks.mark_of(writer)
        cutter = self._cutter
        return WriterState(
            name=status.name,
            envs=status.envs,
            sequence_number=mark.sequence_number,
            # Without a journal, a message is as safe as it will ever be once it has been accepted.
            durable=self._durable_numbers.get(writer, mark.sequence_number),
            steps=mark.steps,
            has_unavailable_rows=cutter is not None and cutter.has_unavailable_rows(writer),
            alive=status.alive,
            problem=status.problem,
            silent_seconds=status.silent_seconds,
            stats=status.stats,
        )

    def _cutter_for(self, layout: Layout) -> Cutter:
        """The buffer's cutter or, if it has none yet, a new one for rows of this layout."""
        if self._cutter is not None:
            return self._cutter
        plan = self._store.plan(layout)
        return Cutter(
            plan.block_format,
            can_replace_blocks=self._store.can_replace_blocks,
            keeps_order=self._store.keeps_order,
            limit_bytes=plan.open_block_bytes,
        )

    def _restore_archive(self, archive: Archive) -> None:
        if archive.block_format is None:
            return
        cutter = self._cutter_for(archive.block_format.layout)
        checker.check_restored(archive.block_format.layout, cutter.block_format.layout)
        self._cutter = cutter
        if self._archiver is None or not self._archiver.adopt_archive(cutter):
            for rows in archive.rows():
                self._put(cutter.cut_archived(rows))

    def _cut(self, message: Message, cutter: Cutter) -> None:
        if self._archiver is not None:
            self._archiver.prepare_for(message, cutter)
        self._put(cutter.cut(message))

    def _archive_if_due(self) -> None:
        if self._archiver is not None and self._cutter is not None:
            self._archiver.archive_if_due(self._cutter)

    def _should_wait_for_room(self, header: Header, now: float) -> bool:
        """Whether to ignore a new writer's heartbeat for now. Rows cannot be put off like that."""
        if self._cutter is None or header.sequence_number:
            return False
        applicant = self._applicant(header, self._cutter)
        return self._admission.should_wait(applicant, self._cutter.limit_bytes, now)

    def _applicant(self, header: Header, cutter: Cutter) -> Applicant:
        return Applicant(
            writer=header.writer,
            needed_bytes=least_bytes(cutter.block_format, len(header.first_rows)),
            has_written=self._marks.mark_of(header.writer).sequence_number > 0,
        )

    def _record_arrival(self, header: Header, now: float) -> None:
        is_joining = not self._liveness.status(header.writer).alive
        if is_joining or header.make_available or header.closed:
            self.publish_soon = True
        if is_joining and self._cutter is not None:
            self._cutter.record_present(header.writer)
        self._liveness.record_message(header, now)

    def _record_accepted(self, message: Message, *, is_counted: bool) -> None:
        """Advances the writer's mark and, unless the message `is_counted` already, the total."""
        header = message.header
        reached = Mark(header.sequence_number, 0 if header.imported else header.steps)
        if not (is_counted or header.imported):
            self._marks.record(header.writer, reached, message.steps)
        elif not (is_counted and self._marks.has_forgotten_any):
            # A saved message must not bring back a forgotten mark, which would push out a newer.
            self._marks.record_counted(header.writer, reached)

    def _record_left(self, writer: int) -> None:
        if self._cutter is not None:
            self._put(self._cutter.record_left(writer))

    def _remove_writer(self, writer: int, now: float) -> None:
        self._admission.release(writer)
        if self._cutter is not None:
            self._put(self._cutter.remove_writer(writer))
        self.freed_at = now

    def _log_drop(self, sender: str, error: Exception) -> None:
        self._dropped_messages += 1
        count = self._dropped_messages
        if count <= _DROPS_LOGGED_IN_FULL or count.bit_count() == 1:
            reason = str(error).removesuffix(".")
            _log.error("Dropped a message from %s (%d so far): %.1000s.", sender, count, reason)

    def _put(self, blocks: Iterable[Block]) -> None:
        for block in blocks:
            self._store.put(block)
