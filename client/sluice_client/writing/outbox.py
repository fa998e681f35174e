"""Holds a writer's messages until the server has saved them, and lets the writer wait for that."""

import math
import threading
import time
from collections.abc import Callable

from typing_extensions import Self

from sluice_client.errors import Unavailable, WaitTimeout
from sluice_client.interrupt_safe import Notifier
from sluice_client.network.compatibility import CompatibilityCheck
from sluice_client.network.connection import Connection
from sluice_client.waiting import SILENT_SERVER_ADVICE, Wait
from sluice_client.wire.tables import TRAINING_TABLE
from sluice_client.wire.tuning import Tuning

from .poll_schedule import PollSchedule
from .resend_queue import ResendQueue
from .sender import Sender

_CHECK_SECONDS = 0.1  # The longest that a thread blocks before it looks at its deadlines again.
_CONNECT_POLL_SECONDS = 0.001
_QUIET_SECONDS = 5.0  # A longer wait is logged.


class Outbox:
    """Delivers a writer's messages in order, and keeps each until the server has saved it.

    A `Sender` does the delivering, in a thread of its own. Only `connect` and the `wait_` methods
    block. The latter raise `WaitTimeout` for a server that stays down or a buffer that stays full,
    and delivery goes on afterwards. They also raise the error that ended delivery, if one has:
    `ConfigError` for a server that does not match, or `DataError` if it dropped a message.

    Threads: one caller at a time adds to the queue, and only the sender's thread takes from it.
    That thread owns the schedule, except that a waiting caller sets `waiting_since`. There is no
    lock that an interrupt could leave held.

    Args:
        writer_id: The id in the messages' headers, under which the server reports on them.
        compatibility: Checks each server that answers, before anything is sent to it.
        timeout_seconds: How long a wait may go on while the server is down, or while the
            buffer has no room. None is for ever.
        tick: Called in the sender's thread a few times a second. It returns a heartbeat, which is
            sent if the writer has been quiet, or None.
        buffer: The name of the buffer that the messages are for.

    Attributes:
        needs_attention: Whether `wait_for_room` may block or raise. It is cheap enough to read
            at every step.
    """

    def __init__(
        self,
        address: str,
        writer_id: int,
        compatibility: CompatibilityCheck,
        timeout_seconds: float | None,
        tick: Callable[[], bytes | None],
        buffer: str = TRAINING_TABLE,
    ) -> None:
        self.needs_attention = False
        self._address = address
        self._buffer = buffer
        self._timeout_seconds = timeout_seconds
        self._outage_seconds = math.inf if timeout_seconds is None else timeout_seconds
        self._queue = ResendQueue()
        self._schedule = PollSchedule()
        self._changed = Notifier()  # Wakes the callers that wait.
        self._sender = Sender(
            Connection(address, buffer),
            writer_id,
            self._queue,
            self._schedule,
            compatibility=compatibility,
            tick=tick,
            on_change=self._notify,
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def closed(self) -> bool:
        """Whether delivery has been ended, by `close` or by `close_when_durable`."""
        return self._sender.closed

    @property
    def undelivered(self) -> int:
        """How many messages the server has not reported durable."""
        return self._queue.kept_count

    @property
    def pending(self) -> int:
        """How many messages are waiting to be sent, or to be confirmed by the server's inbox."""
        return self._queue.unsent_count + self._sender.in_flight

    @property
    def round_trip_seconds(self) -> float:
        """The measured time of a request to the server, or 0 at first."""
        return self._schedule.round_trip_seconds

    @property
    def tuning(self) -> Tuning:
        """The newest tuning that the server has published for the buffer's writers."""
        return self._sender.tuning

    def start(self) -> None:
        """Starts the thread, if no `put` has. It may be repeated, as after an interrupt.

        Making an outbox starts nothing, so one that an interrupt leaves unowned does no harm.
        """
        self._sender.start()

    def limit_outages(self, seconds: float) -> None:
        """From now on, waits no longer than this for a server that is down."""
        self._outage_seconds = min(self._outage_seconds, seconds)

    def connect(self, seconds: float) -> None:
        """Starts the thread, and waits up to `seconds` until it has a stream or has failed."""
        self.start()
        deadline = time.monotonic() + seconds
        while not (self._sender.has_stream or self._sender.error) and time.monotonic() < deadline:
            time.sleep(_CONNECT_POLL_SECONDS)

    def put(self, sequence_number: int, message: bytes) -> None:
        """Queues the message with this number. Follow it with `wait_for_room` to bound memory."""
        self._queue.put(sequence_number, message)
        self._update_needs_attention()
        self.start()
        self._sender.wake_up()

    def raise_if_ended(self) -> None:
        """Raises the error that ended delivery for good, if there is one."""
        if self._sender.error is not None:
            raise self._sender.error

    def raise_if_failed(self) -> None:
        """Raises the error that ended delivery, or `WaitTimeout` if the server has stayed down."""
        self.raise_if_ended()
        outage = self._sender.outage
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
        self._sender.last_sequence_number = sequence_number

    def close(self) -> None:
        """Ends the thread and the connection at once, whatever has not been delivered."""
        self._sender.close()

    def _begin_wait(
        self, action: str, timeout_seconds: float | None, stop: threading.Event | None = None
    ) -> Wait:
        what = f"the server at {self._address} to {action}"
        return Wait(what, timeout_seconds=timeout_seconds, stop=stop, quiet_seconds=_QUIET_SECONDS)

    def _begin_wait_for_readers(self) -> Wait:
        return Wait(
            f"the readers of {self._buffer} at {self._address} to make room",
            timeout_seconds=self._timeout_seconds,
            quiet_seconds=_QUIET_SECONDS,
            advice="It is a full queue, or its readers are behind its samples_per_insert. "
            "Start a reader, or allow longer with timeout_seconds.",
        )

    def _block_until(self, is_done: Callable[[], bool], wait: Wait, *, poll_often: bool) -> None:
        silent_since = time.monotonic()  # Each wait gives the server the whole time-out.
        answered_polls = self._sender.answered_polls
        ingested = self._queue.ingested
        wait_for_readers = self._begin_wait_for_readers()
        try:
            if poll_often:
                self._schedule.waiting_since = time.monotonic()
                self._sender.wake_up()
            while not is_done():
                self.raise_if_ended()
                if self.closed and not is_done():
                    raise Unavailable("The writer was closed before the server had its steps.")
                if self._sender.answered_polls != answered_polls:
                    answered_polls = self._sender.answered_polls
                    silent_since = time.monotonic()
                elif self._sender.outage is not None:
                    self._raise_if_timed_out(time.monotonic() - silent_since)
                is_held_back = self._sender.is_held_back and self._queue.ingested == ingested
                if is_held_back:
                    wait_for_readers.check()
                else:
                    ingested = self._queue.ingested
                    wait_for_readers = self._begin_wait_for_readers()
                wait.check(quiet=is_held_back)
                self._changed.wait_for(is_done, _CHECK_SECONDS)
        finally:
            self._schedule.waiting_since = None

    def _raise_if_timed_out(self, silent_seconds: float) -> None:
        if silent_seconds >= self._outage_seconds:
            raise WaitTimeout(
                f"Gave up waiting for the replay server at {self._address} after "
                f"{self._outage_seconds:g} s. {SILENT_SERVER_ADVICE}"
            )

    def _has_room(self) -> bool:
        return not self._queue.is_full and self._sender.error is None

    def _update_needs_attention(self) -> None:
        """Sets `needs_attention`. A race can leave it stale, which the next change corrects."""
        self.needs_attention = not self._has_room()

    def _notify(self) -> None:
        """Tells the callers of a new error or a change to the queue."""
        self._update_needs_attention()
        self._changed.notify()
