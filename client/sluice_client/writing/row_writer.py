"""The writer that sends rows to a Sluice server, many to a message."""

import logging
import os
import secrets
import socket
import threading
import time
from collections.abc import Callable, Iterable, Sequence
from typing import Literal

import numpy as np
from typing_extensions import Self

from sluice_client.errors import ConfigError, DataError, SluiceError
from sluice_client.interrupt_safe import RepairingLock
from sluice_client.network.compatibility import CompatibilityCheck
from sluice_client.wire.layout import Layout
from sluice_client.wire.message import WRITER_BITS, Episode
from sluice_client.wire.tables import TRAINING_TABLE
from sluice_client.wire.tuning import FlushReport, Tuning

from .flush_rule import FlushRule
from .message_builder import BuiltMessage, MessageBuilder, checked_call_bytes
from .outbox import Outbox
from .row_buffer import RowBuffer, Rows, WithheldRow

_log = logging.getLogger("sluice")


class RowWriter:
    """Writes the rows of a batch of environments to one server, each once and in order.

    A row is one time step of one environment, and a call is one row for each environment. The
    writer buffers calls, and each flush hands them to the outbox as one message. `Writer`, the
    recorders, `BlockObserver` and Sluice's actors all write through this class.

    A time-out or an interrupt leaves the writer usable. A flush changes nothing until its message
    is complete, and all that it does from then on can be repeated. So whoever takes the lock next
    finishes a flush that was cut short.

    Threads: callers add rows and flush. The outbox's thread does all the network I/O, and it also
    flushes rows that have waited too long. `_lock` guards every change to the buffer, the flush
    rule, the builder's counts and the flags. It is held until a message is queued in the outbox, so
    messages are queued in the order of their numbers. It is never held while sending, or while
    waiting for the server. Single values are read without it: the figures in `stats`, the number
    of the latest message, and whether there is an error to raise. `name` is set without it too.

    Args:
        envs: The number of environments in the batch.
        flush_interval: The most calls in one message, or "auto" to go by the round trip. An
            interval that `sluice tune` sets on the buffer takes its place.
        timeout_seconds: How long a call may wait for a server that is down, or for a buffer that
            has no room. None is for ever.
        buffer: The name of the buffer on the server.
        most_message_rows: The buffer's `Flow.most_message_steps`.
        compatibility: Checks each server that answers. By default only the layout is compared.
        stop: Once set, ends a wait for room in the outbox with `Interrupted`.
        make_available_when_idle: Lets readers have every row after a second without calls.
        stall_seconds: How long a wait for room in the outbox may last. None is for ever.
        stats: Returns figures to report to the server along with the writer's own.

    Attributes:
        id: The random number by which the server knows this writer.

    Raises:
        ConfigError: One call is too large for a message.
    """

    def __init__(
        self,
        address: str,
        layout: Layout,
        envs: int,
        *,
        flush_interval: int | Literal["auto"],
        timeout_seconds: float | None,
        buffer: str = TRAINING_TABLE,
        most_message_rows: int | None = None,
        compatibility: CompatibilityCheck | None = None,
        stop: threading.Event | None = None,
        make_available_when_idle: bool = False,
        stall_seconds: float | None = None,
        stats: Callable[[], dict[str, float]] = dict,
    ) -> None:
        call_bytes = checked_call_bytes(layout, envs)
        name = f"writer {os.getpid()} on {socket.gethostname()}"
        compatibility = compatibility or CompatibilityCheck(address, {}, layout)
        self.id = secrets.randbits(WRITER_BITS)
        self._buffer = RowBuffer(layout, envs)
        self._rule = FlushRule(flush_interval, envs, call_bytes, most_message_rows)
        self._own_interval = flush_interval
        self._tuning = Tuning()  # The latest that has been applied to the rule.
        self._builder = MessageBuilder(self.id, name, layout, self.stats)
        self._is_paced = most_message_rows is not None
        self._stop = stop
        self._make_available_when_idle = make_available_when_idle
        self._stall_seconds = stall_seconds
        self._caller_stats = stats
        self._flush_seconds = 0.0  # Spent in flushing, and in waiting for room.
        self._server_may_hold_rows = False  # It keeps them from readers until a block is full.
        self._closed = False
        self._withheld_error: DataError | None = None  # Not yet raised to the caller.
        self._unfinished_flush: tuple[Rows, BuiltMessage] | None = None
        self._lock = RepairingLock(self._repair)
        self._outbox = Outbox(address, self.id, compatibility, timeout_seconds, self._tick, buffer)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def name(self) -> str:
        """What the server calls this writer in its log and status."""
        return self._builder.name

    @name.setter
    def name(self, name: str) -> None:
        self._builder.name = name

    @property
    def steps(self) -> int:
        """The steps that have been flushed. Resets and withheld rows are not steps."""
        return self._builder.steps

    @property
    def is_delivering(self) -> bool:
        """Whether messages may still be sent, which is so until `close` has ended or failed."""
        return not self._outbox.closed

    @property
    def is_paced(self) -> bool:
        """Whether the buffer was one that can hold its writers back, when this one was made."""
        return self._is_paced

    @property
    def unsaved_flushes(self) -> int:
        """After `close`, how many messages before the closing one were never reported durable."""
        return max(self._outbox.undelivered - 1, 0)

    def start(self) -> None:
        """Has the server list this writer now. Otherwise it first hears of it at the first call."""
        self._outbox.start()

    def limit_outages(self, seconds: float) -> None:
        """From now on, waits no longer than this for a server that is down."""
        self._outbox.limit_outages(seconds)

    def connect(self, seconds: float) -> None:
        """Starts every thread that delivery needs, unless the server takes longer to answer."""
        self._outbox.connect(seconds)

    def append(
        self, kinds: np.ndarray, values: Iterable[np.ndarray], episodes: Sequence[Episode] = ()
    ) -> None:
        """Copies one call, and flushes if that is due. Waits while the server is behind.

        Args:
            kinds: The `RowKind` of each environment's row, as uint8.
            values: For each field of the layout, an array of its dtype with a row per environment.
                One more array may follow them, with each row's priority as float32.
            episodes: The episodes that ended with this call.

        Raises:
            DataError: A flush left out rows that were not finite. The writer can still be used.
            WaitTimeout: The wait was too long. The call has been taken, and delivery goes on.
            SluiceError: Delivery has failed for good.
            ConfigError: The writer has been closed.
        """
        self._lock.run(self._add, kinds, values, episodes)
        if self._outbox.needs_attention:
            self._wait_for_room()
        if self._withheld_error is not None:  # Tested here too, to spare each row the lock.
            self._raise_if_withheld()

    def append_without_waiting(
        self, kinds: np.ndarray, values: Iterable[np.ndarray], episodes: Sequence[Episode] = ()
    ) -> None:
        """Does as `append` does, but leaves any wait and any `DataError` to the next `append`."""
        self._lock.run(self._add, kinds, values, episodes)

    def append_many(self, kinds: np.ndarray, values: Sequence[np.ndarray]) -> None:
        """Does as `append` does for several calls, whose arrays have a first axis for time.

        It copies them all before it waits, and no other thread's rows come between them. An
        interrupt may leave only the first of them taken.
        """
        self._lock.run(self._add_many, kinds, values)
        if self._outbox.needs_attention:
            self._wait_for_room()
        self._raise_if_withheld()

    def make_available(self, *, wait: bool) -> None:
        """Flushes, and asks the server to let readers have every row so far.

        With `wait`, blocks until they can. Otherwise blocks only while the server is behind.
        Raises `DataError` and `SluiceError` as `append` does.
        """
        self._lock.run(self._flush_unavailable_rows)
        if wait:
            self._outbox.wait_until_ingested(self._builder.sequence_number)
        elif self._outbox.needs_attention:
            self._wait_for_room()
        self._raise_if_withheld()

    def finish(self) -> None:
        """Flushes for the last time, without blocking. Delivery goes on in the background."""
        self._lock.run(self._flush_for_the_last_time)

    def close(self, timeout_seconds: float | None = None) -> None:
        """Flushes for the last time, and blocks until the server has saved every message.

        Raises `WaitTimeout` after `timeout_seconds`, and `DataError` and `SluiceError` as `append`
        does, and then closes the connection too. After an interrupt delivery goes on, and another
        `close` waits for it.
        """
        self.finish()
        if not self._outbox.closed:
            try:
                self._outbox.wait_until_durable(self._builder.sequence_number, timeout_seconds)
            except SluiceError:
                self._outbox.close()
                raise
            self._outbox.close()
        self._raise_if_withheld()

    def stats(self) -> dict[str, float]:
        """Returns the figures that the writer reports to the server. Any thread may call this."""
        revision = self._tuning.revision  # Read first, so that the interval is at least as new.
        flushing = FlushReport(self._rule.flush_interval, self._rule.max_calls, revision)
        return {
            "clock_seconds": round(time.monotonic(), 4),
            "steps": self.steps,
            "pending_items": self._outbox.pending,
            "flush_calls": self._builder.latest_calls,
            "flush_seconds": round(self._flush_seconds, 4),
            "round_trip_seconds": round(self._outbox.round_trip_seconds, 5),
            **flushing.as_stats(),
            **self._caller_stats(),
        }

    def _tick(self) -> bytes:
        """Follows the tuning, flushes what is overdue, and returns a heartbeat.

        It runs in the outbox's thread.
        """
        tuning = self._outbox.tuning
        if tuning != self._tuning:
            self._lock.run(self._apply_tuning, tuning)
            _log.info("`sluice tune` has set the flush interval to %s.", self._rule.flush_interval)
        return self._lock.run(self._flush_if_overdue)

    def _wait_for_room(self) -> None:
        began = time.monotonic()
        self._outbox.wait_for_room(self._stop, self._stall_seconds)
        self._lock.run(self._count_flush_time, began)

    def _raise_if_withheld(self) -> None:
        error = self._lock.run(self._take_withheld_error)
        if error is not None:
            raise error

    # The methods below run under the lock.

    def _apply_tuning(self, tuning: Tuning) -> None:
        self._rule.set_interval(tuning.flush_interval or self._own_interval)
        self._tuning = tuning

    def _add(
        self,
        kinds: np.ndarray,
        values: Iterable[np.ndarray],
        episodes: Sequence[Episode],
        call_count: int = 1,
    ) -> None:
        if self._closed:
            raise ConfigError("The writer has been closed.")
        self._outbox.raise_if_ended()  # Rows that can never be delivered must not pile up.
        rule = self._rule
        calls = self._buffer.add(kinds, values, episodes, call_count)
        if calls == call_count:
            self._outbox.start()
            rule.record_first_call(time.monotonic(), self._outbox.round_trip_seconds)
        if calls >= rule.max_calls or (rule.is_auto and time.monotonic() >= rule.deadline):
            self._flush()

    def _add_many(self, kinds: np.ndarray, values: Sequence[np.ndarray]) -> None:
        start = 0
        while start < len(kinds):
            room = self._rule.calls_that_fit - self._buffer.call_count
            part = slice(start, min(start + room, len(kinds)))
            self._add(kinds[part], [array[part] for array in values], (), part.stop - start)
            start = part.stop

    def _flush_unavailable_rows(self) -> None:
        has_unavailable_rows = self._server_may_hold_rows or not self._buffer.is_empty
        if has_unavailable_rows and not self._closed:
            self._flush(make_available=True)

    def _flush_for_the_last_time(self) -> None:
        if not self._closed:
            self._flush(closed=True)

    def _flush_if_overdue(self) -> bytes:
        if self._closed:
            return self._builder.heartbeat(self._buffer.first_rows, closed=True)
        if not self._buffer.is_empty and time.monotonic() >= self._rule.deadline:
            self._flush()
        is_idle = self._buffer.is_empty and self._rule.is_idle(time.monotonic())
        if is_idle and self._server_may_hold_rows and self._make_available_when_idle:
            self._flush(make_available=True)
        return self._builder.heartbeat(self._buffer.first_rows)

    def _repair(self) -> None:
        """Completes a flush that was cut short, or makes one that may have been due."""
        if self._unfinished_flush is not None:
            self._finish_flush(*self._unfinished_flush)
        elif not self._buffer.is_empty:
            self._flush()

    def _flush(self, *, make_available: bool = False, closed: bool = False) -> None:
        """Moves the buffered rows into the outbox, as one message."""
        began = time.monotonic()
        rows = self._buffer.gather()
        message = self._builder.build(
            rows, self._buffer.first_rows, began, make_available=make_available, closed=closed
        )
        self._unfinished_flush = (rows, message)
        self._finish_flush(rows, message)
        self._count_flush_time(began)

    def _finish_flush(self, rows: Rows, message: BuiltMessage) -> None:
        """Makes the changes that a message stands for. Each of them may be repeated."""
        header = message.header
        if rows.first_withheld is not None and self._withheld_error is None:
            self._withheld_error = self._describe_withheld(rows.first_withheld)
        self._outbox.put(header.sequence_number, message.data)
        self._builder.record(header)
        self._buffer.release(rows)
        self._server_may_hold_rows = not (header.make_available or header.closed)
        if header.closed:
            self._closed = True
            self._outbox.close_when_durable(header.sequence_number)
        self._rule.record_flush(time.monotonic())
        self._unfinished_flush = None

    def _count_flush_time(self, began: float) -> None:
        self._flush_seconds += time.monotonic() - began

    def _describe_withheld(self, withheld: WithheldRow) -> DataError:
        return DataError(
            f"{withheld.field} is not finite at step {withheld.row} (from 0) of "
            f"environment {withheld.env} of {self.name}. Such steps were left out, and all others "
            "were written."
        )

    def _take_withheld_error(self) -> DataError | None:
        error = self._withheld_error
        self._withheld_error = None
        return error
