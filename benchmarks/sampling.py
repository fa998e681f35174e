"""Times a `Reader` beside cpprb, uniformly and by priority, and with ten times the steps stored."""

import collections
import contextlib

import numpy as np

from sluice_client import Reader, Writer

from . import harness, peers
from .tables import Comparison
from .timing import seconds_per_call

_STEPS = 100_000
_MORE_STEPS = 10 * _STEPS
_BATCH_SIZE = 256
_EPISODE_STEPS = 1000
_SHAPES = {"observation": (17,), "action": (6,), "reward": (), "terminated": ()}  # HalfCheetah's.
_GOALS = {"uniform": 0.8, "prioritized": 0.5}
_GOAL_WITH_MORE_STEPS = round(1 / 1.2, 2)  # A sample may cost a fifth more.
_WORK = {
    "uniform": "Sampling batches of 256 uniformly",
    "prioritized": "Sampling batches of 256 by priority, and updating each",
}


def compare(rounds: int, seconds: float) -> list[Comparison]:
    """The rates of sampling transitions, which are sequences of two rows in Sluice."""
    rates = collections.defaultdict(list)
    with contextlib.ExitStack() as stack:
        addresses = {}
        for kind in _GOALS:
            for steps in (_STEPS, _MORE_STEPS):
                replay = {"capacity_steps": steps, "prioritized": kind == "prioritized"}
                server = stack.enter_context(harness.server({"replay": replay}))
                _fill(server.address, steps)
                addresses[kind, steps] = server.address
        for _ in range(rounds):
            for (kind, steps), address in addresses.items():
                rates[kind, steps].append(_sample_rate(address, kind, seconds))
                (line,) = peers.run("cpprb_buffer", steps, _BATCH_SIZE, seconds, kind)
                rates[kind, steps, "cpprb"].append(line["per_second"])
    beside_cpprb = [
        Comparison(
            work=f"{_WORK[kind]}, {steps:,} steps stored, transitions/s",
            peer="cpprb, in one process",
            ours=rates[kind, steps],
            theirs=rates[kind, steps, "cpprb"],
            goal=_GOALS[kind],
        )
        for kind, steps in addresses
    ]
    beside_fewer_steps = [
        Comparison(
            work=f"{_WORK[kind]}, {_MORE_STEPS:,} steps stored, transitions/s",
            peer=f"Sluice with {_STEPS:,}",
            ours=rates[kind, _MORE_STEPS],
            theirs=rates[kind, _STEPS],
            goal=_GOAL_WITH_MORE_STEPS,
        )
        for kind in _GOALS
    ]
    return beside_cpprb + beside_fewer_steps


def _fill(address: str, steps: int) -> None:
    rng = np.random.default_rng(0)
    is_last = np.arange(_EPISODE_STEPS) == _EPISODE_STEPS - 1
    with Writer(address) as writer:
        for _ in range(steps // _EPISODE_STEPS):
            episode = {
                name: rng.standard_normal((_EPISODE_STEPS, *shape), np.float32)
                for name, shape in _SHAPES.items()
            }
            writer.extend(episode, is_last)


def _sample_rate(address: str, kind: str, seconds: float) -> float:
    """Transitions a second. New priorities are random, as they are for the peer."""
    rng = np.random.default_rng(0)
    with Reader(address, batch_size=_BATCH_SIZE, sequence_length=2) as reader:

        def sample_and_update() -> None:
            reader.update_priorities(reader.sample().key, rng.random(_BATCH_SIZE))

        call = sample_and_update if kind == "prioritized" else reader.sample
        seconds_per_call(call, seconds)  # It warms up, as the peer does.
        return _BATCH_SIZE / seconds_per_call(call, seconds)
