"""Which shard an actor writes to."""

import contextlib
import random
import threading
from collections.abc import Iterator

from sluice_core import control
from sluice_core.connection import Connection
from sluice_core.control import ServerState
from sluice_core.errors import SluiceError
from sluice_core.shards import Shards

_LOOK_SECONDS = 1.0


def choose(shards: Shards, timeout_seconds: float, stop: threading.Event) -> Connection:
    """The shard with the fewest actors. Blocks until one is serving."""
    loads = _loads(control.await_shards(shards, timeout_seconds, stop))
    least = min(loads.values())
    return random.SystemRandom().choice([shard for shard, load in loads.items() if load == least])


@contextlib.contextmanager
def watching(shards: Shards, home: Connection, writer: int) -> Iterator[threading.Event]:
    """Gives an event that is set when moving this actor would even the shards out."""
    should_move, closed = threading.Event(), threading.Event()

    def watch() -> None:
        while not closed.wait(_LOOK_SECONDS):
            with contextlib.suppress(SluiceError, ValueError):  # The latter once it is closed.
                state = control.read_server(home)
                # One actor of a shard looks, so that they do not all leave at once.
                if state is not None and writer == max(_actors(state), default=None):
                    loads = _loads(control.await_shards(shards, _LOOK_SECONDS))
                    if min(loads.values()) + 2 <= loads.get(home, 0):
                        should_move.set()

    if len(shards.connections) > 1:
        threading.Thread(target=watch, name="sluice-placement", daemon=True).start()
    try:
        yield should_move
    finally:
        closed.set()


def _actors(state: ServerState) -> list[int]:
    return [key for key, writer in state.writers.items() if writer.alive]


def _loads(states: dict[Connection, ServerState]) -> dict[Connection, int]:
    return {shard: len(_actors(state)) for shard, state in states.items()}
