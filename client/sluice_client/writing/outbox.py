"""Delivers a writer's messages in order, and keeps each until the server reports it durable."""

import collections
import math
import threading
import time
from collections.abc import Callable

from sluice_client.errors import DataError, Unavailable
from sluice_client.network import control
from sluice_client.network.compatibility import CompatibilityCheck
from sluice_client.network.connection import Connection
from sluice_client.network.insert_stream import InsertStream
from sluice_client.waiting import Wait, server_wait
from sluice_client.wire import chunks
from sluice_client.wire.tables import INBOX

_MOST_UNSENT = 8
_MOST_IN_FLIGHT = 32
_MOST_KEPT_BYTES = 256 << 20
_POLL_SECONDS = 0.25
_HEARTBEAT_SECONDS = 0.5
# What all the writers of a server share, so that their number does not eat its time or memory.
_POLLS_PER_SECOND = 40
_SHARED_IN_FLIGHT = 256


class Outbox:
    """One thread does all the talking, so the methods block only where they say so.

    Args:
        tick: Called from that thread a few times a second. Returns a heartbeat to send, if it can.
    """

    def __init__(
        self,
        address: str,
        writer: int,
        agreement: CompatibilityCheck,
        timeout_seconds: float | None,
        tick: Callable[[], bytes | None],
    ) -> None:
        self.needs_attention = False  # `wait_for_room` would block or raise.
        self._connection = Connection(address)
        self._writer = writer
        self._agreement = agreement
        self._timeout_seconds = timeout_seconds
        self._tick = tick
        self._changed = threading.Condition()
        self._sent: collections.deque[tuple[int, bytes]] = collections.deque()
        self._unsent: collections.deque[tuple[int, bytes]] = collections.deque()
        self._kept_bytes = 0
        self._ingested = self._durable = 0
        self._waiting_since: float | None = None  # A caller wants news of its message.
        self._error: Exception | None = None
        self.closed = False
        self._last_sequence = math.inf
        self._round_trips: collections.deque[float] = collections.deque([0.0], maxlen=5)
        self._stream: InsertStream | None = None
        self._server_id: int | None = None
        self._polled_at = self._ticked_at = self._spoke_at = 0.0
        self._writers = 1
        threading.Thread(target=self._run, name="sluice-outbox", daemon=True).start()

    @property
    def undelivered(self) -> int:
        return len(self._sent) + len(self._unsent)

    @property
    def pending(self) -> int:
        stream = self._stream
        return len(self._unsent) + (0 if stream is None else stream.pending)

    @property
    def round_trip_seconds(self) -> float:
        """The quickest of the latest, since the others also waited for the interpreter."""
        return min(self._round_trips.copy())

    def put(self, sequence: int, message: bytes) -> None:
        with self._changed:
            self._unsent.append((sequence, message))
            self._kept_bytes += len(message)
            self._update()

    def wait_for_room(self, stop: threading.Event | None, timeout_seconds: float | None) -> None:
        what = "take more messages"
        self._wait(lambda: not self.needs_attention, what, stop, timeout_seconds, poll=False)

    def wait_until_ingested(self, sequence: int) -> None:
        self._wait(lambda: self._ingested >= sequence, "store the last flush", None, None)

    def wait_until_durable(self, sequence: int, timeout_seconds: float | None) -> None:
        self._wait(lambda: self._durable >= sequence, "save the last flush", None, timeout_seconds)

    def close_when_durable(self, sequence: int) -> None:
        self._last_sequence = sequence

    def close(self) -> None:
        with self._changed:
            self.closed = True
            self._changed.notify_all()
        self._connection.close()

    def _wait(
        self,
        is_done: Callable[[], bool],
        what: str,
        stop: threading.Event | None,
        timeout_seconds: float | None,
        *,
        poll: bool = True,
    ) -> None:
        what = f"the server at {self._connection.address} to {what}"
        wait = Wait(what, timeout_seconds=timeout_seconds, stop=stop, quiet_seconds=5.0)
        with self._changed:
            try:
                if poll:
                    self._waiting_since = time.monotonic()
                    self._changed.notify_all()
                while not is_done():
                    if self._error is not None:
                        raise self._error
                    wait.check()
                    self._changed.wait(0.1)
            finally:
                self._waiting_since = None

    def _update(self) -> None:
        crowded = len(self._unsent) >= _MOST_UNSENT or self._kept_bytes >= _MOST_KEPT_BYTES
        self.needs_attention = crowded or self._error is not None
        self._changed.notify_all()

    def _run(self) -> None:
        outage: Wait | None = None
        try:
            while not self.closed:
                try:
                    self._turn()
                    outage = None
                    if self._durable >= self._last_sequence:
                        self.close()
                except Unavailable:
                    self._drop_stream()
                    if not self.closed:
                        address = self._connection.address
                        outage = outage or server_wait(address, self._timeout_seconds)
                        outage.pause()
        except Exception as error:
            with self._changed:
                self._error = error
                self._update()

    def _turn(self) -> None:
        with self._changed:
            if not (self._unsent and self._stream) and (pause := self._until_chore()) > 0:
                self._changed.wait(pause)
        if polls := self._until_poll() <= 0:
            self._poll()
        if polls or self._until_chore() <= 0:
            self._ticked_at, heartbeat = time.monotonic(), self._tick()
            interval = min(max(self._share_of_polls(), _HEARTBEAT_SECONDS), 1.0)
            quiet = self._ticked_at - self._spoke_at >= interval
            # A heartbeat counts the writer's steps, so it must not overtake them.
            if heartbeat is not None and quiet and not self._unsent:
                self._send(heartbeat)
        while self._unsent and self._until_chore() > 0 and self._send(self._unsent[0][1]):
            with self._changed:
                self._sent.append(self._unsent.popleft())
                self._update()

    def _share_of_polls(self) -> float:
        """The least time between two polls. A few writers may poll as they like."""
        return min(self._writers / _POLLS_PER_SECOND, 2.0) if self._writers > 8 else 0.0

    def _until_poll(self) -> float:
        now, since = time.monotonic(), self._waiting_since
        pause = _POLL_SECONDS if since is None else min(max((now - since) / 4, 0.001), 0.1)
        return self._polled_at + max(pause, self._share_of_polls()) - now

    def _until_chore(self) -> float:
        return min(self._until_poll(), self._ticked_at + _POLL_SECONDS - time.monotonic())

    def _send(self, message: bytes) -> bool:
        most = min(max(_SHARED_IN_FLIGHT // self._writers, 2), _MOST_IN_FLIGHT)
        if self._stream is None or not self._stream.wait(0.1, most - 1):
            return False
        self._stream.send(chunks.bytes_request(INBOX, message))
        self._spoke_at = time.monotonic()
        return True

    def _poll(self) -> None:
        began = time.monotonic()
        state = control.read_server(self._connection)
        self._polled_at = time.monotonic()
        self._round_trips.append(self._polled_at - began)
        if state is None or state.server_id != self._server_id:
            self._drop_stream()
        if state is None:
            return
        self._agreement.check(state)
        self._server_id = state.server_id
        self._writers = max(len(state.actors), 1)
        if (mine := state.writers.get(self._writer)) is not None:
            if mine.problem is not None:
                raise DataError(f"The server dropped a message of this writer: {mine.problem}.")
            with self._changed:
                self._ingested, self._durable = max(self._ingested, mine.sequence), mine.durable
                for kept in (self._sent, self._unsent):
                    while kept and kept[0][0] <= mine.durable:
                        self._kept_bytes -= len(kept.popleft()[1])
                self._update()
        self._stream = self._stream or self._connection.open_inserts()

    def _drop_stream(self) -> None:
        """The next stream starts again from the oldest message that is not durable."""
        self._polled_at = 0.0 if self._stream is not None else self._polled_at
        if self._stream is not None:
            self._stream.close()
            self._stream = None
        with self._changed:
            self._unsent.extendleft(reversed(self._sent))
            self._sent.clear()
            self._update()
