"""Times Sluice's client, with a server, beside buffers that live in the learner's own process."""

import collections
import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from sluice_client import Writer

from . import harness, peers
from .peers import buffer_work
from .peers.buffer_work import BATCH_SIZE, EPISODE_STEPS, SEQUENCE_BATCH_SIZE, SEQUENCE_LENGTH
from .results import Results
from .tables import Comparison

_SCRIPTS = {"cpprb": "cpprb_buffer", "TorchRL": "torchrl_buffer", "flashbax": "flashbax_buffer"}


class _Work(NamedTuple):
    """One kind of work, which every side's script knows by `name`."""

    name: str
    title: str
    units_per_call: int
    peers: tuple[str, ...]
    steps: int = 100_000

    @property
    def replay(self) -> dict[str, Any]:
        """The `replay` section of the server's config."""
        replay: dict[str, Any] = {"capacity_steps": self.steps}
        if self.name == "sequences":
            replay["sequence_length"] = SEQUENCE_LENGTH
        if self.name == "prioritized":
            replay |= {"prioritized": True, "priority_exponent": buffer_work.PRIORITY_EXPONENT}
        return replay


_ALL = tuple(_SCRIPTS)
_WORKS = (
    _Work("uniform", "Uniform transitions/s", BATCH_SIZE, _ALL),
    _Work("uniform", "Uniform transitions/s, of a million", BATCH_SIZE, _ALL, 1_000_000),
    _Work("sequences", "Sequences of 100/s", SEQUENCE_BATCH_SIZE, ("TorchRL", "flashbax")),
    _Work("prioritized", "Prioritized transitions/s", BATCH_SIZE, _ALL),
    _Work("prioritized", "Prioritized transitions/s, of a million", BATCH_SIZE, _ALL, 1_000_000),
    _Work("adding", "Steps added one at a time/s", 1, ("cpprb",)),
)


def compare(rounds: int, seconds: float) -> Results:
    """The rates of each kind of work, beside each peer that can do it."""
    return Results([row for work in _WORKS for row in _compare(work, rounds, seconds)])


@contextlib.contextmanager
def filled_server(replay: dict[str, Any], run_dir: Path | None = None) -> Iterator[harness.Server]:
    """Starts a server with this `replay` section, and fills it with HalfCheetah's shapes."""
    steps = replay["capacity_steps"]
    rows = buffer_work.random_rows(buffer_work.STEP_SHAPES, steps)
    is_last = np.arange(steps) % EPISODE_STEPS == EPISODE_STEPS - 1
    with harness.server({"replay": replay}, run_dir) as server:
        with Writer(server.address) as writer:
            writer.extend(rows, is_last)
        yield server


def _compare(work: _Work, rounds: int, seconds: float) -> list[Comparison]:
    with contextlib.ExitStack() as stack:
        server = stack.enter_context(filled_server(work.replay))
        scripts = {"Sluice": peers.conversation("sluice_remote", work.name, server.address)}
        for peer in work.peers:
            scripts[peer] = peers.conversation(_SCRIPTS[peer], work.name, work.steps)
        sides = {name: stack.enter_context(script) for name, script in scripts.items()}
        for side in sides.values():
            side.receive()  # It is ready.
        for side in sides.values():
            side.ask(seconds)  # It warms up.
        rates = collections.defaultdict(list)
        for _ in range(rounds):
            for name, side in sides.items():
                answer = side.ask(seconds)
                rates[name].append(work.units_per_call * answer["calls"] / answer["seconds"])
    return [Comparison(work.title, peer, rates["Sluice"], rates[peer]) for peer in work.peers]
