"""Decides which writers are alive, and which are listed in the server's state.

A writer is *present* from any message until it closes or falls silent, and has then *left*. It is
*alive* if it is present and more steps can be expected from it. Every client reads the whole list
at each poll, so only a few of the writers that have left stay on it. One that is taken off is
listed again by its next message.
"""

import dataclasses
from typing import NamedTuple

from sluice_client.wire.message import Header

EXPIRY_SECONDS = 3600.0  # No writer stays listed for longer after its last message.
USUAL_LEFT_LISTED = 64  # Others stay listed only until they can have read their entry.
MOST_LEFT_LISTED = 4096
MOST_PRESENT = 4096  # Beyond these, the one that has been silent for longest counts as left.

# A writer that has closed learns from the list that its last message is saved. It polls less often
# the more writers there are.
_LEAST_LISTED_SECONDS = 0.5
_LISTED_SECONDS_PER_WRITER = 0.05
_MOST_LISTED_SECONDS = 5.0
# One that does not ask again, such as a writer of release 0.1, waits for ever if it misses that.
_LISTED_SECONDS_IF_NOT_ASKING = 60.0

_MOST_STATS = 64
_LONGEST_STAT_NAME = 100
_LONGEST_PROBLEM = 1000


@dataclasses.dataclass
class WriterStatus:
    """What is known of one writer's health.

    Attributes:
        name: What the writer calls itself, for people to read.
        envs: How many environments it writes for.
        alive: Whether more steps can be expected from it.
        problem: Why one of its messages was dropped. With one, it never counts as alive again.
        silent_seconds: The time since its last message, as of the last `check_timeouts`.
        stats: The figures that it last reported about itself.
        last_message_at: When its last message came.
        will_not_ask_again: Whether it has closed, and will send no heartbeat to be listed again.
    """

    name: str = ""
    envs: int = 0
    alive: bool = False
    problem: str | None = None
    silent_seconds: float = 0.0
    stats: dict[str, float] = dataclasses.field(default_factory=dict)
    last_message_at: float = 0.0
    will_not_ask_again: bool = False


class Departure(NamedTuple):
    """A writer that has just left without closing."""

    writer: int
    name: str
    silent_seconds: float
    was_alive: bool


class Liveness:
    """Tracks the status of each writer. It reads no clock: callers give the time, in seconds.

    Args:
        silence_seconds: How long a writer may be silent before it counts as dead.

    Attributes:
        present: The writers that are present, the longest silent first. Callers only read it.
    """

    def __init__(self, silence_seconds: float) -> None:
        self.present: dict[int, WriterStatus] = {}
        self._silence_seconds = silence_seconds
        self._left: dict[int, WriterStatus] = {}  # In the order in which they left.
        self._listed: dict[int, WriterStatus] = {}  # Both, in the order in which they came.

    def status(self, writer: int) -> WriterStatus:
        """The writer's status, which callers only read. An unknown writer is not alive."""
        return self._listed.get(writer) or WriterStatus()

    def listed_writers(self) -> list[int]:
        """The writers that are present or left lately, in the order in which they came."""
        return list(self._listed)

    def record_message(self, header: Header, now: float) -> None:
        """Notes that a message has arrived. Even a duplicate shows that its writer is alive."""
        status = self._relist(header.writer, self._left if header.closed else self.present, now)
        status.name = header.name
        status.envs = len(header.first_rows)
        status.will_not_ask_again = header.closed and not header.asks_again
        will_take_steps = not (header.closed or header.imported)
        status.alive = will_take_steps and status.problem is None
        if not status.alive:
            status.stats = {}
        elif header.stats:
            names = [name for name in header.stats if len(name) <= _LONGEST_STAT_NAME]
            status.stats = {name: header.stats[name] for name in names[:_MOST_STATS]}

    def record_restored(self, header: Header, now: float) -> None:
        """Notes a message from the journal, which does not show that its writer is alive.

        Unless it had closed, the writer is listed, so that it can see which messages were saved.
        """
        if header.closed:
            self._unlist(header.writer)
            return
        self._relist(header.writer, self._left, now)
        if len(self._left) > USUAL_LEFT_LISTED:
            self._unlist(next(iter(self._left)))

    def mark_failed(self, writer: int, problem: str) -> None:
        """Notes why a message of the writer's was dropped. The writer stops counting as alive."""
        status = self.status(writer)
        status.problem = problem[:_LONGEST_PROBLEM]
        status.alive = False

    def check_timeouts(self, now: float) -> list[Departure]:
        """Applies the limits on silence and on the list, and returns the writers that just left."""
        for status in self._listed.values():
            status.silent_seconds = round(now - status.last_message_at, 2)
        departures = []
        for writer, status in list(self.present.items()):
            is_silent = now - status.last_message_at > self._silence_seconds
            if not is_silent and len(self.present) <= MOST_PRESENT:
                break
            departures.append(Departure(writer, status.name, status.silent_seconds, status.alive))
            status.alive = False
            status.stats = {}
            self._left[writer] = self.present.pop(writer)
        self._shorten_list()
        return departures

    def _shorten_list(self) -> None:
        newer_writers = len(self._left)
        for writer, status in list(self._left.items()):
            newer_writers -= 1
            is_recent = newer_writers < USUAL_LEFT_LISTED
            listed_seconds = EXPIRY_SECONDS if is_recent else self._listed_seconds(status)
            if status.silent_seconds > listed_seconds:
                self._unlist(writer)
        surplus = max(len(self._left) - MOST_LEFT_LISTED, 0)
        for writer in list(self._left)[:surplus]:
            self._unlist(writer)

    def _listed_seconds(self, status: WriterStatus) -> float:
        """How long after its last message a writer may still need to read its entry."""
        if status.problem is not None:
            return EXPIRY_SECONDS
        if status.will_not_ask_again:
            return _LISTED_SECONDS_IF_NOT_ASKING
        seconds = _LEAST_LISTED_SECONDS + _LISTED_SECONDS_PER_WRITER * len(self.present)
        return min(seconds, _MOST_LISTED_SECONDS)

    def _relist(self, writer: int, group: dict[int, WriterStatus], now: float) -> WriterStatus:
        """Lists a writer, as the newest of the present ones or of those that have left."""
        status = self.status(writer)
        status.last_message_at = now
        self.present.pop(writer, None)
        self._left.pop(writer, None)
        group[writer] = status
        self._listed[writer] = status
        return status

    def _unlist(self, writer: int) -> None:
        self._left.pop(writer, None)
        self._listed.pop(writer, None)
