"""Copies calls, and sends each flush as one message."""

import os
import secrets
import socket
import threading
import time
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Literal

import numpy as np

from sluice_client.errors import ConfigError, DataError
from sluice_client.network.compatibility import CompatibilityCheck
from sluice_client.wire import message
from sluice_client.wire.layout import Layout, RowKind, first_not_finite
from sluice_client.wire.message import Episode, Header

from .outbox import Outbox

_FLUSH_BYTES = 2 << 20
_FLUSH_ROWS = 16_384  # Which also bounds the episodes that one header lists.
_FLUSH_SECONDS = 0.75  # The outbox looks every quarter of a second, so this means within one.
_STATS_SECONDS = 0.4
# With `auto`, a flush holds the calls of this many round trips, within these limits.
_AUTO_ROUND_TRIPS = 2
_AUTO_LEAST_SECONDS, _AUTO_MOST_SECONDS = 0.05, 0.25


class RowWriter:
    """The write path of Sluice's actors and of `BlockObserver`."""

    def __init__(
        self,
        address: str,
        layout: Layout,
        envs: int,
        *,
        flush_interval: int | Literal["auto"],
        timeout_seconds: float | None,
        agreement: CompatibilityCheck | None = None,
        stop: threading.Event | None = None,
        make_available_when_idle: bool = False,
        stall_seconds: float | None = None,
        stats: Callable[[], dict[str, float]] = dict,
    ) -> None:
        """`stall_seconds` limits a wait for room. `stats` are reported with the writer's own."""
        call_bytes = envs * (layout.row_bytes + 1)
        limit = message.MAX_MESSAGE_BYTES - message.MAX_HEADER_BYTES
        if call_bytes > limit or not 0 < envs <= message.MAX_ENVS:
            raise ConfigError(
                f"One call of {envs} environments takes {call_bytes} bytes, but a message holds "
                f"from 1 to {message.MAX_ENVS} environments and at most {limit} bytes of rows. "
                "Use fewer environments for each actor, or smaller observations."
            )
        self.id = secrets.randbits(message.WRITER_BITS)
        self.name = f"writer {os.getpid()} on {socket.gethostname()}"
        self._layout = layout
        self._encoded_layout = message.encode_layout(layout)
        self._stop = stop
        self._cut_when_idle = make_available_when_idle
        self._stall_seconds = stall_seconds
        self._more_stats = stats
        self._most_calls = max(min(_FLUSH_BYTES // call_bytes, _FLUSH_ROWS // envs), 1)
        self._is_auto = flush_interval == "auto"
        if flush_interval != "auto":
            self._most_calls = min(self._most_calls, flush_interval)
        self._calls: list[tuple[bytes, ...]] = []  # The kinds, and then each field.
        self._episodes: list[Episode] = []
        self._sequence = self.steps = self._flush_calls = 0
        self._rows = np.zeros(envs, np.int64)
        self._flush_by = self._flushed_at = self._stats_at = self._flush_seconds = 0.0
        self._uncut = self._closed = False
        self._withheld: DataError | None = None
        self._lock = threading.Lock()
        with self._lock:  # The outbox's thread may tick before it is assigned.
            agreement = agreement or CompatibilityCheck(address, {}, layout)
            self._outbox = Outbox(address, self.id, agreement, timeout_seconds, self._tick)

    def append(
        self, kinds: np.ndarray, values: Iterable[np.ndarray], episodes: Sequence[Episode] = ()
    ) -> None:
        """Adds one call: for each field, an array of its dtype. Blocks if the server is behind."""
        call = (kinds.tobytes(), *map(np.ndarray.tobytes, values))  # NumPy's cheapest copy.
        with self._lock:
            if self._closed:
                raise ValueError("The writer has been closed.")
            if not self._calls:
                self._flush_by = time.monotonic() + self._delay()
            self._calls.append(call)
            self._episodes += episodes
            if len(self._calls) == self._most_calls or (
                self._is_auto and time.monotonic() >= self._flush_by
            ):
                self._flush()
        if self._outbox.needs_attention:
            self._wait_for_room()
        self._report_withheld()

    def make_available(self, *, wait: bool) -> None:
        """Makes every row so far available to readers; with `wait`, blocks until they are."""
        with self._lock:
            if not self._closed and (self._calls or self._uncut):
                self._flush(make_available=True)
        if wait:
            self._outbox.wait_until_ingested(self._sequence)
        elif self._outbox.needs_attention:
            self._wait_for_room()
        self._report_withheld()

    def finish(self) -> None:
        """Flushes for the last time. Delivery goes on in the background until it is complete."""
        with self._lock:
            if not self._closed:
                self._closed = True
                self._flush(closed=True)
                self._outbox.close_when_durable(self._sequence)

    def close(self, timeout_seconds: float | None = None) -> None:
        """Flushes, and blocks until the server has saved every message."""
        self.finish()
        if self._outbox.closed:
            self._report_withheld()
            return
        try:
            self._outbox.wait_until_durable(self._sequence, timeout_seconds)
        finally:
            self._outbox.close()
        self._report_withheld()

    @property
    def unsaved_flushes(self) -> int:
        """After `close`, how many flushes before it the server never reported durable."""
        return max(self._outbox.undelivered - 1, 0)

    def stats(self) -> dict[str, float]:
        return {
            "clock_seconds": round(time.monotonic(), 4),
            "steps": self.steps,
            "pending_items": self._outbox.pending,
            "flush_calls": self._flush_calls,
            "flush_seconds": round(self._flush_seconds, 4),
            "round_trip_seconds": round(self._outbox.round_trip_seconds, 5),
            **self._more_stats(),
        }

    def _delay(self) -> float:
        """How long a call may wait for its flush."""
        if not self._is_auto:
            return _FLUSH_SECONDS
        wanted = _AUTO_ROUND_TRIPS * self._outbox.round_trip_seconds
        return min(max(wanted, _AUTO_LEAST_SECONDS), _AUTO_MOST_SECONDS)

    def _wait_for_room(self) -> None:
        began = time.monotonic()
        self._outbox.wait_for_room(self._stop, self._stall_seconds)
        self._flush_seconds += time.monotonic() - began

    def _tick(self) -> bytes | None:
        with self._lock:
            if self._closed:
                return None
            if self._calls and time.monotonic() >= self._flush_by:
                self._flush()
            idle = not self._calls and time.monotonic() - self._flushed_at >= _FLUSH_SECONDS
            if idle and self._uncut and self._cut_when_idle:
                self._flush(make_available=True)
            return message.encode(self._header(sequence=0, calls=0, stats=self.stats()), [])

    def _flush(self, **flags: bool) -> None:
        began, outer = time.monotonic(), (len(self._calls), len(self._rows))
        kinds = np.frombuffer(bytearray(b"".join([call[0] for call in self._calls])), np.uint8)
        kinds = kinds.reshape(outer)
        columns, parts = {}, [kinds]
        for place, field in enumerate(self._layout.fields, 1):
            pieces: list[Any] = [call[place] for call in self._calls]
            if field.must_be_finite:  # Others, such as frames, are copied only into the message.
                pieces = [np.ndarray(outer + field.shape, field.dtype, b"".join(pieces))]
                columns[field.name] = pieces[0]
            parts += pieces
        self._withhold_not_finite(kinds, columns)
        self._sequence += 1
        self.steps += np.count_nonzero(kinds == RowKind.STEP.value)
        self._flush_calls, stats = outer[0] or self._flush_calls, {}
        if began - self._stats_at >= _STATS_SECONDS:  # A busy writer sends no heartbeats.
            self._stats_at, stats = began, self.stats()
        header = self._header(
            sequence=self._sequence, calls=outer[0], episodes=tuple(self._episodes), stats=stats,
            **flags,
        )  # fmt: skip
        self._outbox.put(self._sequence, message.encode(header, parts))
        self._rows += (kinds != RowKind.IDLE.value).sum(axis=0)
        self._calls, self._episodes, self._uncut = [], [], not flags
        self._flushed_at = time.monotonic()
        self._flush_seconds += self._flushed_at - began

    def _header(self, **fields: Any) -> Header:
        return Header(
            writer=self.id,
            name=self.name,
            steps=self.steps,
            first_rows=tuple(self._rows.tolist()),
            layout=self._encoded_layout,
            **fields,
        )

    def _withhold_not_finite(self, kinds: np.ndarray, columns: dict[str, np.ndarray]) -> None:
        found = first_not_finite(self._layout.fields, columns, outer_rank=2)
        if found is not None and (rows := found[1] & (kinds != RowKind.IDLE.value)).any():
            call, env = np.argwhere(rows)[0]
            self._withheld = self._withheld or DataError(
                f"{found[0]} is not finite at step {self._rows[env] + call} (from 0) of "
                f"environment {env} of {self.name}. Such steps were left out, and all others "
                "were written."
            )
            kinds[rows] = RowKind.GAP.value

    def _report_withheld(self) -> None:
        if self._withheld is not None:
            error, self._withheld = self._withheld, None
            raise error
