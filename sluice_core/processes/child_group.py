"""Child processes that are stopped together."""

import logging
import math
from collections.abc import Callable, Iterable, Sequence
from typing import Self

from sluice_client.errors import WaitTimeout
from sluice_client.waiting import Wait
from sluice_core.config.schema import Config

from . import exit_codes
from .children import Child

_log = logging.getLogger("sluice")

# How long a role is given to stop. An actor only flushes, but a learner or a server saves.
ACTOR_STOP_SECONDS = 20.0
SAVE_SECONDS = 600.0

_LAST_CHANCE_SECONDS = 1.0
_FREEZE_MARGIN_SECONDS = 10.0  # Lets an actor's own watchdog act first, if it can.


class ChildGroup:
    """Owns child processes. Leaving its `with` block stops them, and blocks until they are gone.

    Args:
        config: The run's config, which limits restarts.
        show: Is given each line that a child prints, in that child's relay thread.
        stop_seconds: How long a child may take to stop before it is killed. None is no limit.
        max_silence_seconds: For how long a child may send no heartbeat before it is killed.
        depends_on: A group that these children need in order to stop, such as their server. It is
            polled while they stop, so that its members are still restarted.
    """

    def __init__(
        self,
        config: Config,
        show: Callable[[str], None],
        *,
        stop_seconds: float | None,
        max_silence_seconds: float = math.inf,
        depends_on: "ChildGroup | None" = None,
    ) -> None:
        self.children: list[Child] = []
        self._max_restarts = config.max_restarts
        self._max_silence_seconds = max_silence_seconds
        self._depends_on = depends_on
        self._show = show
        self._stop_seconds = stop_seconds

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for child in self.children:
            child.request_stop()
        timeout_seconds = self._stop_seconds
        for child in self.children:
            try:
                self._await_exit(child, timeout_seconds)
            except WaitTimeout as error:
                _log.error("%s Killing it.", error)
                child.kill()
                timeout_seconds = _LAST_CHANCE_SECONDS  # The others have had as long.

    def start(self, name: str, package: str, arguments: Sequence[str]) -> Child:
        """Starts `python -m package` as a member of this group."""
        child = Child(
            name,
            package,
            arguments,
            self._show,
            max_restarts=self._max_restarts,
            max_silence_seconds=self._max_silence_seconds,
        )
        self.children.append(child)
        return child

    def _await_exit(self, child: Child, timeout_seconds: float | None) -> None:
        wait = Wait(
            f"{child.name} to save and exit", timeout_seconds=timeout_seconds, quiet_seconds=10.0
        )
        needed = [] if self._depends_on is None else self._depends_on.children
        child.poll()
        while child.exit_code is None:
            wait.pause()
            for polled in (child, *needed):
                polled.poll()


def actor_silence_seconds(config: Config) -> float:
    """Returns the `max_silence_seconds` for a group of actors. Other roles need no such limit.

    An environment that hangs while it holds the GIL also stops the actor's own watchdog.
    """
    if config.env is None:
        return math.inf
    return config.env.step_timeout_seconds + _FREEZE_MARGIN_SECONDS


def failure_code(children: Iterable[Child]) -> int | None:
    """Returns the exit code for the supervisor of these children, or None if none has failed."""
    codes = [child.exit_code for child in children if child.exit_code is not None]
    return exit_codes.of_supervisor(codes)
