"""Which shard an actor writes to."""

import contextlib
import random
import threading
import time
from typing import Self

from sluice_client.errors import SluiceError
from sluice_client.network import control
from sluice_client.network.connection import Connection
from sluice_client.network.shards import Shards
from sluice_client.wire.state import LearnerState, ServerState
from sluice_core.config.schema import Config

_LOOK_SECONDS = 1.0  # A learner writes to each shard that it reaches twice in this time.


def patience_seconds(config: Config, shards: Shards) -> float:
    """How long to wait for a server that is down. A shard is soon left for another."""
    alone = len(shards.connections) == 1
    return config.connect_timeout_seconds if alone else config.actors.silence_seconds


def choose(shards: Shards, timeout_seconds: float, stop: threading.Event) -> Connection:
    """The shard with the fewest actors. Blocks until one is serving."""
    return _emptiest(_loads(control.await_shards(shards, timeout_seconds, stop)))


class Scout:
    """Sets `better` when the learner has left this shard, or a move would even the shards out."""

    def __init__(self, shards: Shards, home: Connection, writer: int, patience_seconds: float):
        self.better: Connection | None = None
        self._shards, self._home, self._writer = shards, home, writer
        self._patience_seconds = patience_seconds
        self._learner: LearnerState | None = None
        self._heard_at = time.monotonic()
        self._closed = threading.Event()

    def __enter__(self) -> Self:
        if len(self._shards.connections) > 1:
            threading.Thread(target=self._run, name="sluice-scout", daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._closed.set()

    def _run(self) -> None:
        while self.better is None and not self._closed.wait(_LOOK_SECONDS):
            with contextlib.suppress(SluiceError, ValueError):  # The latter once it is closed.
                self._look()

    def _look(self) -> None:
        learner, server = control.read_learner(self._home), control.read_server(self._home)
        if learner != self._learner:
            self._learner, self._heard_at = learner, time.monotonic()
        is_neglected = time.monotonic() - self._heard_at > self._patience_seconds
        # One actor of a shard looks for balance, so that they do not all leave at once.
        is_first = server is not None and self._writer == max(server.actors, default=None)
        if not is_neglected and not is_first:
            return
        before = self._shards.each(control.read_learner)
        self._closed.wait(_LOOK_SECONDS)
        now = self._shards.each(control.read_learner)
        attended = {shard for shard, state in now.items() if state != before.get(shard, state)}
        loads = _loads(control.await_shards(self._shards, _LOOK_SECONDS))
        options = {shard: load for shard, load in loads.items() if shard in (attended or loads)}
        if options:
            best = _emptiest(options)
            is_left = is_neglected and bool(attended) and self._home not in attended
            if is_left or options[best] + 2 <= loads.get(self._home, 0):
                self.better = best


def _loads(states: dict[Connection, ServerState]) -> dict[Connection, int]:
    return {shard: len(state.actors) for shard, state in states.items()}


def _emptiest(loads: dict[Connection, int]) -> Connection:
    least = min(loads.values())
    return random.SystemRandom().choice([shard for shard, load in loads.items() if load == least])
