"""Chooses the shard that an actor writes to, among the servers that share a replay buffer."""

import contextlib
import threading
import time
from collections.abc import Mapping, Set
from typing import Self, TypeVar

from sluice_client.errors import SluiceError
from sluice_client.network import control
from sluice_client.network.connection import Connection
from sluice_client.network.shards import Shards
from sluice_client.wire.state import LearnerState, ServerState
from sluice_client.writing.shard_choice import emptiest
from sluice_core.config.schema import Config

_Shard = TypeVar("_Shard")

_CHECK_SECONDS = 1.0  # A learner writes to each shard that it reaches twice in this time.
_MIN_IMBALANCE = 2  # With a difference of one actor, a move would only swap the two counts.


def shard_timeout_seconds(config: Config, shards: Shards) -> float:
    """Returns how long an actor waits for its server while that is down.

    The wait is short if there are other shards to move to.
    """
    if len(shards.connections) == 1:
        return config.connect_timeout_seconds
    return config.actors.silence_seconds


def choose_shard(shards: Shards, timeout_seconds: float, stop: threading.Event) -> Connection:
    """Blocks until a shard is serving, and returns the one with the fewest actors.

    Raises `WaitTimeout` if none answers for `timeout_seconds`, and `Interrupted` if `stop` is set.
    """
    states = control.await_shards(shards, timeout_seconds, stop)
    return emptiest(_count_actors(states))


def choose_move(
    current: _Shard,
    actor_counts: Mapping[_Shard, int],
    reached: Set[_Shard],
    *,
    is_learner_silent: bool,
) -> _Shard | None:
    """Returns the shard that an actor should move to, or None if it should not move.

    It moves if the learner has left its shard but reaches others, or if that evens out the actors.

    Args:
        current: The shard that the actor writes to.
        actor_counts: The number of actors on each shard that is serving.
        reached: The shards that the learner has just written to. If there are any, the actor
            moves only to one of them.
        is_learner_silent: Whether the learner has long written nothing to `current`.
    """
    candidates = actor_counts
    if reached:
        candidates = {shard: count for shard, count in actor_counts.items() if shard in reached}
    if not candidates:
        return None
    best = emptiest(candidates)
    has_learner_left = is_learner_silent and bool(reached) and current not in reached
    imbalance = actor_counts.get(current, 0) - candidates[best]
    if has_learner_left or imbalance >= _MIN_IMBALANCE:
        return best
    return None


class ShardMonitor:
    """Looks in the background for a shard that an actor should move to.

    Threads: while the monitor is entered, its own thread makes all its network calls and owns its
    state. The actor's thread only reads `better_shard`. With a single server there is no thread.

    Args:
        current: The shard that the actor writes to.
        writer_id: The id of the actor's writer.
        silence_seconds: How long the learner may write nothing to `current` before the monitor
            checks whether it reaches the other shards.

    Attributes:
        better_shard: None until the actor should move. It is set only once.
    """

    def __init__(
        self, shards: Shards, current: Connection, writer_id: int, silence_seconds: float
    ) -> None:
        self.better_shard: Connection | None = None
        self._shards = shards
        self._current = current
        self._writer_id = writer_id
        self._silence_seconds = silence_seconds
        self._learner: LearnerState | None = None
        self._learner_changed_at = time.monotonic()
        self._closed = threading.Event()

    def __enter__(self) -> Self:
        if len(self._shards.connections) > 1:
            threading.Thread(target=self._run, name="sluice-shard-monitor", daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._closed.set()

    def _run(self) -> None:
        while self.better_shard is None and not self._closed.wait(_CHECK_SECONDS):
            # gRPC raises ValueError for a connection that has been closed.
            with contextlib.suppress(SluiceError, ValueError):
                self.better_shard = self._find_better_shard()

    def _find_better_shard(self) -> Connection | None:
        learner = control.read_learner(self._current)
        server = control.read_server(self._current)
        if learner != self._learner:
            self._learner = learner
            self._learner_changed_at = time.monotonic()
        is_learner_silent = time.monotonic() - self._learner_changed_at > self._silence_seconds
        # Only one actor of a shard looks for balance, so that they do not all leave at once.
        balancer_id = None if server is None else max(server.live_writers, default=None)
        is_balancer = self._writer_id == balancer_id
        if not is_learner_silent and not is_balancer:
            return None
        reached = self._shards_that_learner_reaches()
        actor_counts = _count_actors(control.await_shards(self._shards, _CHECK_SECONDS))
        return choose_move(
            self._current, actor_counts, reached, is_learner_silent=is_learner_silent
        )

    def _shards_that_learner_reaches(self) -> set[Connection]:
        """Blocks for a moment, and returns the shards on which the learner's state changed."""
        before = self._shards.each(control.read_learner)
        self._closed.wait(_CHECK_SECONDS)
        after = self._shards.each(control.read_learner)
        answered_twice = before.keys() & after.keys()
        return {shard for shard in answered_twice if before[shard] != after[shard]}


def _count_actors(states: Mapping[Connection, ServerState]) -> dict[Connection, int]:
    return {shard: len(state.live_writers) for shard, state in states.items()}
