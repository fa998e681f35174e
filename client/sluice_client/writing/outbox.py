"""The thread that sends a writer's messages to the server and learns what became of them."""

import logging
import math
import threading
import time
from collections.abc import Callable
from typing import Self

from sluice_client.errors import DataError, Unavailable, WaitTimeout
from sluice_client.interrupt_safe import AutoResetEvent, Notifier
from sluice_client.network import control
from sluice_client.network.compatibility import CompatibilityCheck
from sluice_client.network.connection import Connection
from sluice_client.network.insert_stream import InsertStream
from sluice_client.waiting import Wait, server_wait
from sluice_client.wire import chunks
from sluice_client.wire.message import LARGE_MESSAGE_BYTES, announcement
from sluice_client.wire.state import REMEMBERED_WRITERS, ServerState, WriterState
from sluice_client.wire.tables import INBOX

from .poll_schedule import PollSchedule
from .resend_queue import ResendQueue

_log = logging.getLogger("sluice")

_CHECK_SECONDS = 0.1  # The longest that a thread blocks before it looks at its deadlines again.
_QUIET_SECONDS = 5.0  # A longer wait is logged.


class Outbox:
    """Delivers a writer's messages in order, and keeps each until the server has saved it.

    Each message becomes one item in the server's inbox table. `ResendQueue` decides what to send,
    and `PollSchedule` when to ask the server what it has. Only the `wait_` methods block. They
    raise `WaitTimeout` for a server that stays down, and delivery goes on once it is back. They
    also raise the error that ended delivery, if one has: `ConfigError` for a server that does not
    match, or `DataError` if it dropped a message.

    Threads: the outbox's thread makes every request. It owns the stream and the schedule, except
    that a waiting caller sets `waiting_since`. One caller at a time adds to the queue, and only the
    outbox's thread takes from it. There is no lock that an interrupt could leave held.

    Args:
        writer_id: The id in the messages' headers, under which the server reports on them.
        compatibility: Checks each server that answers, before anything is sent to it.
        timeout_seconds: How long a wait may go on while the server is down. None is for ever.
        tick: Called in the outbox's thread a few times a second. It returns a heartbeat, which is
            sent if the writer has been quiet, or None.

    Attributes:
        needs_attention: Whether `wait_for_room` may block or raise. It is cheap enough to read
            at every step.
        closed: Whether delivery has been ended, by `close` or by `close_when_durable`.
    """

    def __init__(
        self,
        address: str,
        writer_id: int,
        compatibility: CompatibilityCheck,
        timeout_seconds: float | None,
        tick: Callable[[], bytes | None],
    ) -> None:
        self.needs_attention = False
        self.closed = False
        self._connection = Connection(address)
        self._writer_id = writer_id
        self._compatibility = compatibility
        self._timeout_seconds = timeout_seconds
        self._tick = tick
        self._queue = ResendQueue()
        self._schedule = PollSchedule()
        self._stream: InsertStream | None = None
        self._last_sequence_number = math.inf
        self._error: Exception | None = None
        self._outage: Wait | None = None  # Began when the server last failed to answer.
        self._answers = 0  # How many polls the server has answered.
        self._is_listed = False  # Whether the server's last state reported on this writer.
        self._left_writers: int | None = None  # As of that state.
        self._changed = Notifier()  # Wakes the callers that wait.
        self._wake_up = AutoResetEvent()  # Wakes the outbox's thread.
        self._is_running = threading.Lock()  # The outbox's thread takes it for good.

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def undelivered(self) -> int:
        """How many messages the server has not reported durable."""
        return self._queue.kept_count

    @property
    def pending(self) -> int:
        """How many messages are waiting to be sent, or to be confirmed by the server's inbox."""
        stream = self._stream
        in_flight = 0 if stream is None else stream.pending
        return self._queue.unsent_count + in_flight

    @property
    def round_trip_seconds(self) -> float:
        """The measured time of a request to the server, or 0 at first."""
        return self._schedule.round_trip_seconds

    def start(self) -> None:
        """Starts the thread, if no `put` has. It may be repeated, as after an interrupt.

        Making an outbox starts nothing, so one that an interrupt leaves unowned does no harm.
        """
        if not self._is_running.locked():
            threading.Thread(target=self._run, name="sluice-outbox", daemon=True).start()

    def put(self, sequence_number: int, message: bytes) -> None:
        """Queues the message with this number. Follow it with `wait_for_room` to bound memory."""
        self._queue.put(sequence_number, message)
        self._update_needs_attention()
        self.start()
        self._wake_up.set()

    def raise_if_ended(self) -> None:
        """Raises the error that ended delivery for good, if there is one."""
        if self._error is not None:
            raise self._error

    def raise_if_failed(self) -> None:
        """Raises the error that ended delivery, or `WaitTimeout` if the server has stayed down."""
        self.raise_if_ended()
        outage = self._outage
        if outage is not None:
            self._raise_if_timed_out(outage.waited)

    def wait_for_room(self, stop: threading.Event | None, timeout_seconds: float | None) -> None:
        """Blocks while too many messages are queued.

        Raises `Interrupted` once `stop` is set, and `WaitTimeout` after `timeout_seconds`.
        """
        wait = self._begin_wait("take more messages", timeout_seconds, stop)
        self._block_until(self._has_room, wait, poll_often=False)
        self._update_needs_attention()

    def wait_until_ingested(self, sequence_number: int) -> None:
        """Blocks until the server's tables hold the messages up to this number."""
        wait = self._begin_wait("store the last flush", timeout_seconds=None)
        self._block_until(lambda: self._queue.ingested >= sequence_number, wait, poll_often=True)

    def wait_until_durable(
        self,
        sequence_number: int,
        timeout_seconds: float | None,
        *,
        stop: threading.Event | None = None,
        what: str = "the last flush",
    ) -> None:
        """Blocks until the server has saved the messages up to this number.

        Raises `Interrupted` once `stop` is set, and `WaitTimeout` after `timeout_seconds`. The log
        of a long wait calls the messages `what`.
        """
        wait = self._begin_wait(f"save {what}", timeout_seconds, stop)
        self._block_until(lambda: self._queue.durable >= sequence_number, wait, poll_often=True)

    def close_when_durable(self, sequence_number: int) -> None:
        """Has the outbox close itself once the server has saved the message with this number."""
        self._last_sequence_number = sequence_number

    def close(self) -> None:
        """Ends the thread and the connection at once, whatever has not been delivered."""
        self.closed = True
        self._wake_up.set()
        self._connection.close()

    def _begin_wait(
        self, action: str, timeout_seconds: float | None, stop: threading.Event | None = None
    ) -> Wait:
        what = f"the server at {self._connection.address} to {action}"
        return Wait(what, timeout_seconds=timeout_seconds, stop=stop, quiet_seconds=_QUIET_SECONDS)

    def _block_until(self, is_done: Callable[[], bool], wait: Wait, *, poll_often: bool) -> None:
        silent_since = time.monotonic()  # Each wait gives the server the whole time-out.
        answers = self._answers
        try:
            if poll_often:
                self._schedule.waiting_since = time.monotonic()
                self._wake_up.set()
            while not is_done():
                self.raise_if_ended()
                if self.closed and not is_done():
                    raise Unavailable("The writer was closed before the server had its steps.")
                if self._answers != answers:
                    answers = self._answers
                    silent_since = time.monotonic()
                elif self._outage is not None:
                    self._raise_if_timed_out(time.monotonic() - silent_since)
                wait.check()
                self._changed.wait_for(is_done, _CHECK_SECONDS)
        finally:
            self._schedule.waiting_since = None

    def _raise_if_timed_out(self, silent_seconds: float) -> None:
        if self._timeout_seconds is not None and silent_seconds >= self._timeout_seconds:
            raise WaitTimeout(
                f"Gave up waiting for the replay server at {self._connection.address} after "
                f"{self._timeout_seconds:g} s. Check that it runs there (one on another host needs "
                "--listen=all), or allow longer with --connect_timeout (timeout_seconds in Python)."
            )

    def _has_room(self) -> bool:
        return not self._queue.is_full and self._error is None

    def _update_needs_attention(self) -> None:
        """Threads that race here can leave a stale value, which the next change corrects."""
        self.needs_attention = not self._has_room()

    # The methods below run in the outbox's thread.

    def _notify(self) -> None:
        """Tells the callers of a new error or a change to the queue."""
        self._update_needs_attention()
        self._changed.notify()

    def _run(self) -> None:
        if not self._is_running.acquire(blocking=False):
            return
        try:
            self._deliver_until_closed()
        except Exception as error:
            self._error = error
            self._notify()

    def _deliver_until_closed(self) -> None:
        while not self.closed:
            try:
                self._sleep_until_needed()
                self._poll_and_tick_if_due()
                self._send_queued()
                self._outage = None
                if self._queue.durable >= self._last_sequence_number:
                    self.close()
            except Unavailable:
                self._close_stream()
                self._queue.rewind()
                self._notify()
                if not self.closed:
                    self._outage = self._outage or server_wait(self._connection.address, None)
                    self._outage.pause()

    def _sleep_until_needed(self) -> None:
        self._wake_up.wait(0)  # What an earlier wake-up announced is seen below.
        can_send = self._stream is not None and self._schedule.held_since is None
        if self.closed or (self._queue.unsent_count and can_send):
            return
        self._wake_up.wait(self._schedule.seconds_until_poll_or_tick(time.monotonic()))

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
            self._notify()
        self._schedule.held_since = None

    def _must_hold(self, message: bytes) -> bool:
        """Whether a message has to wait, since the server's inbox limits items but not bytes.

        A large one waits until the server has admitted this writer, and has stored enough of what
        came before.
        """
        if len(message) < LARGE_MESSAGE_BYTES:
            return False
        has_room = self._schedule.has_room_for(len(message), self._queue.bytes_under_way)
        return not (self._is_listed and has_room)

    def _hold(self, message: bytes) -> None:
        now = time.monotonic()
        self._schedule.held_since = self._schedule.held_since or now
        if not self._is_listed and self._schedule.is_heartbeat_due(now):
            self._send(announcement(message))

    def _is_poll_or_tick_due(self) -> bool:
        return self._schedule.seconds_until_poll_or_tick(time.monotonic()) <= 0

    def _send(self, message: bytes) -> bool:
        """Sends a message, unless there is no stream or it stays full. Returns whether it did."""
        if self._stream is None:
            return False
        if not self._stream.wait(_CHECK_SECONDS, self._schedule.max_in_flight - 1):
            return False
        self._stream.send(chunks.bytes_request(INBOX, message))
        self._schedule.record_send(time.monotonic())
        return True

    def _poll(self) -> None:
        """Reads the server's state, acts on it, and opens a stream if there is none."""
        began = time.monotonic()
        state = control.read_server(self._connection)
        self._schedule.record_poll(began, time.monotonic())
        self._answers += 1
        if self._queue.rewind_if_restarted(state.server_id if state else None):
            self._notify()
            self._close_stream()
        if state is None:  # The server is restoring its tables.
            return
        self._compatibility.check(state)
        self._schedule.writers = max(len(state.live_writers), 1)
        self._resend_if_forgotten(state)
        self._is_listed = self._writer_id in state.writers
        if self._is_listed:
            self._acknowledge(state.writers[self._writer_id])
        if self._stream is None:
            self._stream = self._connection.open_inserts()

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
        self._notify()

    def _close_stream(self) -> None:
        if self._stream is not None:
            self._schedule.poll_at_once()  # It is a poll that opens the next stream.
            self._stream.close()
            self._stream = None
