"""The thread that sends a writer's messages to the server and learns what became of them."""

import logging
import math
import threading
import time
from collections.abc import Callable

from sluice_client.errors import DataError, Unavailable
from sluice_client.interrupt_safe import AutoResetEvent
from sluice_client.network import control
from sluice_client.network.compatibility import CompatibilityCheck
from sluice_client.network.connection import Connection
from sluice_client.network.insert_stream import InsertStream
from sluice_client.waiting import Wait, server_wait
from sluice_client.wire import chunks, commands
from sluice_client.wire.message import LARGE_MESSAGE_BYTES, PACKED_VERSION, announcement, unpack
from sluice_client.wire.state import REMEMBERED_WRITERS, ServerState, WriterState
from sluice_client.wire.tuning import Tuning, newest

from .poll_schedule import PollSchedule
from .resend_queue import ResendQueue
from .room import Room

_log = logging.getLogger("sluice")

_CHECK_SECONDS = 0.1  # The longest wait for a full stream before the thread looks at its schedule.


class Sender:
    """Sends a queue's messages in order, through outages and restarts, until it is closed.

    Each message becomes one item in the server's inbox table. The queue decides what to send, and
    the schedule when to ask the server what it has. It belongs to an `Outbox`, which closes it.

    Threads: its own thread runs the private methods, makes every request, and owns the stream and
    the schedule, of which the outbox sets only `waiting_since`. Any thread may use the public
    members, none of which blocks.

    Args:
        connection: To the server and the buffer. The sender closes it.
        writer_id: The id in the messages' headers, under which the server reports on them.
        queue: The messages. The sender takes from it, and tells it what the server has.
        schedule: The timing of polls, ticks and heartbeats.
        compatibility: Checks each server that answers, before anything is sent to it.
        tick: Called in the sender's thread a few times a second. It returns a heartbeat, which is
            sent if the writer has been quiet, or None.
        on_change: Called in the sender's thread after a change to the queue or to `error`.

    Attributes:
        last_sequence_number: Set it to have the sender close once that message is durable.
        closed: Whether it has been closed, or has closed itself.
        error: What ended delivery for good, or None.
        outage: A wait that began when the server stopped answering, or None while it answers.
        answered_polls: How many polls the server has answered.
        tuning: The newest that the server has published, before a restart or after.
    """

    def __init__(
        self,
        connection: Connection,
        writer_id: int,
        queue: ResendQueue,
        schedule: PollSchedule,
        *,
        compatibility: CompatibilityCheck,
        tick: Callable[[], bytes | None],
        on_change: Callable[[], None],
    ) -> None:
        self.last_sequence_number = math.inf
        self.closed = False
        self.error: Exception | None = None
        self.outage: Wait | None = None
        self.answered_polls = 0
        self.tuning = Tuning()
        self._connection = connection
        self._writer_id = writer_id
        self._room = Room(writer_id)
        self._queue = queue
        self._schedule = schedule
        self._compatibility = compatibility
        self._tick = tick
        self._on_change = on_change
        self._stream: InsertStream | None = None
        self._is_listed = False  # Whether the server's last state reported on this writer.
        self._left_writers: int | None = None  # As of that state.
        self._server_unpacks = True  # A server of release 0.1 does not.
        self._has_returned_tuning = False  # On the present stream.
        self._woken = AutoResetEvent()
        self._is_running = threading.Lock()  # The sender's thread takes it for good.

    @property
    def in_flight(self) -> int:
        """How many messages have been sent, and not yet confirmed by the server's inbox."""
        stream = self._stream
        return 0 if stream is None else stream.pending

    @property
    def has_stream(self) -> bool:
        """Whether it has a stream to send on."""
        return self._stream is not None

    @property
    def is_held_back(self) -> bool:
        """Whether a message is waiting for the buffer's readers to make room."""
        return self._room.is_used_up and self._schedule.held_since is not None

    def start(self) -> None:
        """Starts the thread, unless it has started. It may be repeated, as after an interrupt."""
        if not self._is_running.locked():
            threading.Thread(target=self._run, name="sluice-outbox", daemon=True).start()

    def wake_up(self) -> None:
        """Has the thread look at the queue and the schedule at once."""
        self._woken.set()

    def close(self) -> None:
        """Ends the thread and the connection at once, whatever has not been delivered."""
        self.closed = True
        self._woken.set()
        self._connection.close()

    def _run(self) -> None:
        if not self._is_running.acquire(blocking=False):
            return
        try:
            self._deliver_until_closed()
        except Exception as error:
            self.error = error
            self._on_change()

    def _deliver_until_closed(self) -> None:
        while not self.closed:
            try:
                self._sleep_until_needed()
                self._poll_and_tick_if_due()
                self._send_queued()
                self.outage = None
                if self._queue.durable >= self.last_sequence_number:
                    self.close()
            except Unavailable:
                self._close_stream()
                self._queue.rewind()
                self._on_change()
                if not self.closed:
                    self.outage = self.outage or server_wait(self._connection.address, None)
                    self.outage.pause()

    def _sleep_until_needed(self) -> None:
        self._woken.wait(0)  # What an earlier wake-up announced is seen below.
        can_send = self._stream is not None and self._schedule.held_since is None
        if self.closed or (self._queue.unsent_count and can_send):
            return
        self._woken.wait(self._schedule.seconds_until_poll_or_tick(time.monotonic()))

    def _poll_and_tick_if_due(self) -> None:
        if self._schedule.seconds_until_poll(time.monotonic()) <= 0:
            self._poll()
        elif not self._is_poll_or_tick_due():
            return
        now = time.monotonic()
        self._schedule.record_tick(now)
        heartbeat = self._tick()
        # A heartbeat counts the writer's steps, so it must not overtake the messages with them.
        if heartbeat is None or self._queue.unsent_count:
            return
        if self._schedule.is_heartbeat_due(now):
            self._send(heartbeat)

    def _send_queued(self) -> None:
        while (message := self._queue.next_unsent()) is not None:
            if self._must_hold(message):
                self._hold(message)
                return
            self._schedule.held_since = None
            if self._is_poll_or_tick_due() or not self._send(message):
                return
            self._queue.mark_sent()
            self._on_change()
        self._schedule.held_since = None

    def _must_hold(self, message: bytes) -> bool:
        """Whether a message has to wait, for room in the buffer or because it is large.

        The server's inbox limits items but not bytes. So a large one waits until the server has
        admitted this writer, and has stored enough of what came before.
        """
        if self._room.is_limited:
            has_any_under_way = self._queue.bytes_under_way > 0
            if not self._room.fits(message, has_any_under_way=has_any_under_way):
                return True
        if len(message) < LARGE_MESSAGE_BYTES:
            return False
        has_room = self._schedule.has_room_for(len(message), self._queue.bytes_under_way)
        return not (self._is_listed and has_room)

    def _hold(self, message: bytes) -> None:
        now = time.monotonic()
        self._schedule.held_since = self._schedule.held_since or now
        # A wait for readers may be long, and the server must not take the writer for dead.
        must_announce = self._room.is_used_up or not self._is_listed
        if must_announce and self._schedule.is_heartbeat_due(now):
            self._send(announcement(message))

    def _is_poll_or_tick_due(self) -> bool:
        return self._schedule.seconds_until_poll_or_tick(time.monotonic()) <= 0

    def _send(self, message: bytes) -> bool:
        """Sends a message, unless there is no stream or it stays full. Returns whether it did."""
        if self._stream is None:
            return False
        if not self._stream.wait(_CHECK_SECONDS, self._schedule.max_in_flight - 1):
            return False
        if not self._server_unpacks:
            message = unpack(message)
        self._stream.send(chunks.bytes_request(self._connection.buffer_tables.inbox, message))
        self._schedule.record_send(time.monotonic())
        return True

    def _poll(self) -> None:
        """Reads the server's state, acts on it, and opens a stream if there is none."""
        began = time.monotonic()
        state = control.read_server(self._connection)
        self._schedule.record_poll(began, time.monotonic())
        self.answered_polls += 1
        if self._queue.rewind_if_restarted(state.server_id if state else None):
            self._on_change()
            self._close_stream()
        if state is None:  # The server is restoring its tables.
            return
        self._compatibility.check(state)
        self._server_unpacks = state.message_version >= PACKED_VERSION
        self._schedule.writers = max(len(state.live_writers), 1)
        self._room.update(state)
        self._queue.is_paced = self._room.is_limited
        self._resend_if_forgotten(state)
        self._is_listed = self._writer_id in state.writers
        if self._is_listed:
            self._acknowledge(state.writers[self._writer_id])
        if self._stream is None:
            self._stream = self._connection.open_inserts()
        if state.tuning is not None:
            self._exchange_tuning(state.tuning)

    def _exchange_tuning(self, published: Tuning) -> None:
        """Takes the server's tuning or, if the server has lost it in a restart, gives it back."""
        self.tuning = newest([self.tuning, published])
        if published.revision < self.tuning.revision and not self._has_returned_tuning:
            command = commands.Tune(commands.new_id(), self.tuning)
            self._has_returned_tuning = self._send(commands.encode(command))

    def _resend_if_forgotten(self, state: ServerState) -> None:
        """Sends the kept messages again if the server may no longer know that it has them."""
        earlier = self._left_writers
        self._left_writers = state.left_writers
        if earlier is None or state.left_writers - earlier < REMEMBERED_WRITERS:
            return
        if self._queue.kept_count:
            self._queue.rewind()
            _log.warning(
                "This writer was out of touch while %d others came and went, so the server may "
                "have forgotten it. It sends its last %d flushes again, and they may be doubled.",
                state.left_writers - earlier,
                self._queue.kept_count,
            )

    def _acknowledge(self, report: WriterState) -> None:
        if report.problem is not None:
            raise DataError(f"The server dropped a message of this writer: {report.problem}.")
        self._queue.acknowledge(ingested=report.sequence_number, durable=report.durable)
        self._on_change()

    def _close_stream(self) -> None:
        if self._stream is not None:
            self._schedule.poll_at_once()  # It is a poll that opens the next stream.
            self._stream.close()
            self._stream = None
            self._has_returned_tuning = False
