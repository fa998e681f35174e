"""Decides which writers are alive, from their messages and the time between them."""

import collections
import dataclasses
from typing import NamedTuple

from sluice_client.wire.message import Header

# How long a silent writer stays listed, and its context rows are kept, in case it returns.
EXPIRY_SECONDS = 3600.0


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
    """

    name: str = ""
    envs: int = 0
    alive: bool = False
    problem: str | None = None
    silent_seconds: float = 0.0
    stats: dict[str, float] = dataclasses.field(default_factory=dict)


class Timeouts(NamedTuple):
    """The writers that have just passed a limit on their silence.

    Attributes:
        died: Those that were alive until this check.
        expired: Those that have been silent for `EXPIRY_SECONDS`, and are no longer listed.
    """

    died: list[int]
    expired: list[int]


class Liveness:
    """Tracks the status of each writer. It reads no clock: callers give the time, in seconds.

    Args:
        silence_seconds: How long a writer may be silent before it counts as dead.
    """

    def __init__(self, silence_seconds: float) -> None:
        self._silence_seconds = silence_seconds
        self._statuses: dict[int, WriterStatus] = collections.defaultdict(WriterStatus)
        self._last_message_at: dict[int, float] = {}  # Has only the writers that are listed.

    def status(self, writer: int) -> WriterStatus:
        """The writer's status, which callers only read. An unknown writer is not alive."""
        return self._statuses[writer]

    def listed_writers(self) -> list[int]:
        """The writers, alive or not, that have not expired, in the order in which they came."""
        return list(self._last_message_at)

    def record_message(self, header: Header, now: float) -> None:
        """Notes that a message has arrived. Even a duplicate shows that its writer is alive."""
        self._last_message_at[header.writer] = now
        status = self._statuses[header.writer]
        status.name = header.name
        status.envs = len(header.first_rows)
        will_take_steps = not (header.closed or header.imported)
        status.alive = will_take_steps and status.problem is None
        if not status.alive:
            status.stats = {}
        elif header.stats:
            status.stats = header.stats

    def record_restored(self, header: Header, now: float) -> None:
        """Notes a message from the journal, which does not show that its writer is alive.

        Unless it had closed, the writer is listed, so that it can see which messages were saved.
        """
        if header.closed:
            self._last_message_at.pop(header.writer, None)
        else:
            self._last_message_at[header.writer] = now

    def mark_failed(self, writer: int, problem: str) -> None:
        """Notes why a message of the writer's was dropped. The writer stops counting as alive."""
        status = self._statuses[writer]
        status.problem = problem
        status.alive = False

    def check_timeouts(self, now: float) -> Timeouts:
        """Applies the limits on silence, and returns the writers that have just passed one."""
        timeouts = Timeouts(died=[], expired=[])
        for writer, last_message_at in list(self._last_message_at.items()):
            status = self._statuses[writer]
            silent_seconds = now - last_message_at
            status.silent_seconds = round(silent_seconds, 2)
            if status.alive and silent_seconds > self._silence_seconds:
                status.alive = False
                status.stats = {}
                timeouts.died.append(writer)
            elif not status.alive and silent_seconds > EXPIRY_SECONDS:
                del self._last_message_at[writer]
                timeouts.expired.append(writer)
        return timeouts
