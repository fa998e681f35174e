"""Decides when a writer polls the server and sends heartbeats, and how much it has in flight."""

import collections

_TICK_SECONDS = 0.25
_POLL_SECONDS = 0.25
_ROUND_TRIPS_KEPT = 5

# While a caller waits for news, the pause between polls is this share of the wait so far.
_WAITING_PAUSE_SHARE = 0.25
_MIN_WAITING_PAUSE_SECONDS = 0.001
_MAX_WAITING_PAUSE_SECONDS = 0.1

_MIN_HEARTBEAT_SECONDS = 0.5
_MAX_HEARTBEAT_SECONDS = 1.0

# What all the writers of a server share, so that their number does not eat its time or memory.
_SHARED_POLLS_PER_SECOND = 40
_SHARED_IN_FLIGHT = 256
_SHARED_BYTES_UNDER_WAY = 128 << 20
_MAX_UNLIMITED_WRITERS = 8  # Up to this many writers may poll as often as they like.
_MAX_SHARED_PAUSE_SECONDS = 2.0
_MIN_IN_FLIGHT = 2
_MAX_IN_FLIGHT = 32


class PollSchedule:
    """The timing of all that a writer does besides sending its messages.

    A *poll* reads the server's state, to learn which messages it has. A *tick* lets the writer
    flush rows that have waited too long. A *heartbeat* tells the server that a writer with nothing
    to send is alive. Times are in seconds, on any one clock. The schedule does no I/O.

    Attributes:
        writers: How many live writers the server has, among which its limits are shared.
        waiting_since: When a caller began to wait for news of a message, or None if none waits.
        held_since: When a message began to wait for room or for news of earlier ones, or None.
        round_trip_seconds: The quickest of the latest polls, since the slower ones also waited for
            the interpreter. It is 0 until there have been enough polls.
    """

    def __init__(self) -> None:
        self.writers = 1
        self.waiting_since: float | None = None
        self.held_since: float | None = None
        self.round_trip_seconds = 0.0
        self._round_trips = collections.deque([0.0], maxlen=_ROUND_TRIPS_KEPT)
        self._polled_at = 0.0
        self._ticked_at = 0.0
        self._sent_at = 0.0

    @property
    def max_in_flight(self) -> int:
        """How many messages this writer may have sent that the server has not confirmed."""
        share = _SHARED_IN_FLIGHT // self.writers
        return min(max(share, _MIN_IN_FLIGHT), _MAX_IN_FLIGHT)

    def has_room_for(self, message_bytes: int, bytes_under_way: int) -> bool:
        """Whether a large message may follow those that the server has not stored yet."""
        share = _SHARED_BYTES_UNDER_WAY // self.writers
        return bytes_under_way == 0 or bytes_under_way + message_bytes <= share

    def seconds_until_poll(self, now: float) -> float:
        """Returns the time until the next poll, which is 0 or less once it is due."""
        # This reads `self.waiting_since` once, as another thread may clear it.
        waiting_since = self.held_since or self.waiting_since
        if waiting_since is None:
            pause = _POLL_SECONDS
        else:
            wanted = _WAITING_PAUSE_SHARE * (now - waiting_since)
            pause = min(max(wanted, _MIN_WAITING_PAUSE_SECONDS), _MAX_WAITING_PAUSE_SECONDS)
        return self._polled_at + max(pause, self._shared_pause_seconds()) - now

    def seconds_until_poll_or_tick(self, now: float) -> float:
        """Returns the time until the next poll or tick, which is 0 or less once either is due."""
        until_tick = self._ticked_at + _TICK_SECONDS - now
        return min(self.seconds_until_poll(now), until_tick)

    def is_heartbeat_due(self, now: float) -> bool:
        """Whether the writer has sent nothing for so long that it should show that it is alive."""
        wanted = self._shared_pause_seconds()
        interval = min(max(wanted, _MIN_HEARTBEAT_SECONDS), _MAX_HEARTBEAT_SECONDS)
        return now - self._sent_at >= interval

    def record_poll(self, began: float, ended: float) -> None:
        """Notes a poll that the server answered."""
        self._polled_at = ended
        self._round_trips.append(ended - began)
        self.round_trip_seconds = min(self._round_trips)

    def record_tick(self, now: float) -> None:
        """Notes a tick."""
        self._ticked_at = now

    def record_send(self, now: float) -> None:
        """Notes that a message or a heartbeat has been sent."""
        self._sent_at = now

    def poll_at_once(self) -> None:
        """Makes the next poll due."""
        self._polled_at = 0.0

    def _shared_pause_seconds(self) -> float:
        """The least time between two polls, for this writer to keep to its share of them."""
        if self.writers <= _MAX_UNLIMITED_WRITERS:
            return 0.0
        return min(self.writers / _SHARED_POLLS_PER_SECOND, _MAX_SHARED_PAUSE_SECONDS)
