"""Decides when a writer flushes, that is, when it sends its buffered rows as one message.

A row is one time step of one environment.
"""

from typing import Literal

_MAX_BYTES = 2 << 20
_MAX_ROWS = 16_384  # This also bounds the episodes that one header lists.

# The rule is consulted every quarter of a second, so these two mean "within a second".
_MAX_DELAY_SECONDS = 0.75
_IDLE_SECONDS = 0.75

# With "auto", a message holds the calls of this many round trips, within the two limits.
_AUTO_ROUND_TRIPS = 2
_AUTO_MIN_DELAY_SECONDS = 0.05
_AUTO_MAX_DELAY_SECONDS = 0.25


class FlushRule:
    """A flush is due when the buffer holds `max_calls` calls, or at `deadline`.

    A call is one row for each environment of a batch. The writer compares with these attributes
    itself, because going through a method each time would slow it. Times are in seconds, on any one
    clock. The rule is not thread-safe.

    Args:
        flush_interval: The most calls in one message. With "auto", only the size of a message
            limits them, and the deadline follows the round trip to the server.
        envs: The rows in one call.
        call_bytes: The size of one call.
        most_rows: The most rows that the buffer wants in one message, if it has such a limit.

    Attributes:
        flush_interval: The interval in use.
        calls_that_fit: The most calls in any message.
        max_calls: The most calls that may wait in the buffer.
        deadline: When the buffered calls have waited long enough.
        is_auto: Whether the deadline is so near that it must be checked at every call.
    """

    def __init__(
        self,
        flush_interval: int | Literal["auto"],
        envs: int,
        call_bytes: int,
        most_rows: int | None = None,
    ) -> None:
        rows = _MAX_ROWS if most_rows is None else min(most_rows, _MAX_ROWS)
        self.calls_that_fit = max(min(_MAX_BYTES // call_bytes, rows // envs), 1)
        self.deadline = 0.0
        self._flushed_at = 0.0
        self.set_interval(flush_interval)

    def set_interval(self, flush_interval: int | Literal["auto"]) -> None:
        """Changes the interval. Calls that are buffered already keep their deadline."""
        self.flush_interval = flush_interval
        self.max_calls = self.calls_that_fit
        if flush_interval != "auto":
            self.max_calls = min(self.max_calls, flush_interval)
        self.is_auto = flush_interval == "auto"

    def record_first_call(self, now: float, round_trip_seconds: float) -> None:
        """Sets the deadline, when a call enters an empty buffer."""
        if self.is_auto:
            wanted = _AUTO_ROUND_TRIPS * round_trip_seconds
            delay = min(max(wanted, _AUTO_MIN_DELAY_SECONDS), _AUTO_MAX_DELAY_SECONDS)
        else:
            delay = _MAX_DELAY_SECONDS
        self.deadline = now + delay

    def record_flush(self, now: float) -> None:
        """Notes that a message has been sent."""
        self._flushed_at = now

    def is_idle(self, now: float) -> bool:
        """Whether the last flush is so long ago that a writer with no calls counts as idle."""
        return now - self._flushed_at >= _IDLE_SECONDS
