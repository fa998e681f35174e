"""Shuffled sequences from `SequenceStream`, from `ReverbReplayBuffer` and from cpprb."""

import collections
import functools
import statistics
from collections.abc import Callable, Iterable

import tensorflow as tf
from tf_agents.replay_buffers.reverb_replay_buffer import ReverbReplayBuffer

from sluice import BlockObserver, FlushingObserver, SequenceStream

from . import harness, peers, workload

_STEPS = 100_000


def read(batches: Iterable, batch_size: int, seconds: float) -> float:
    """Sequences a second, once what was prefetched during the start has been used up."""
    take = functools.partial(next, iter(batches))
    harness.seconds_each(take, seconds / 2)
    return batch_size / harness.seconds_each(take, seconds)


def measure(length: int, batch_size: int, rounds: int, seconds: float) -> dict[str, list[float]]:
    """Transitions have the fields of an off-policy agent, and longer sequences those of PPO."""
    steps = workload.episode(policy_info=length > 2)
    spec = tf.nest.map_structure(lambda a: tf.TensorSpec(a.shape, a.dtype), steps[0])
    rates = collections.defaultdict(list)
    with (
        harness.server({"replay": {"tables": {"items": {"max_size": _STEPS}}}}) as (items, _),
        harness.server({"replay": {"sequence_length": length}}) as (blocks, _),
    ):
        with FlushingObserver(items, "items", length) as a, BlockObserver(blocks) as b:
            for step in steps * (_STEPS // len(steps)):
                a(step)
                b(step)
        buffer = ReverbReplayBuffer(spec, "items", length, server_address=items)
        stock = functools.partial(buffer.as_dataset, batch_size, length)
        with SequenceStream(blocks, sequence_length=length, batch_size=batch_size) as stream:
            readers: dict[str, Callable[[], Iterable]] = {
                "serial": lambda: stock().prefetch(2),
                "parallel": lambda: stock(2).prefetch(2),
                "dataset": stream.as_dataset,
                "numpy": stream.as_numpy,
            }
            for _ in range(rounds):
                for name, make in readers.items():
                    rates[name].append(read(make(), batch_size, seconds))
                if length == 2:
                    (line,) = peers.run("cpprb_buffer", _STEPS, batch_size, seconds)
                    rates["cpprb"].append(line["per_second"])
    return rates | {"stock": max(rates["serial"], rates["parallel"], key=statistics.median)}


def compare(rounds: int, seconds: float) -> list[harness.Comparison]:
    short = measure(2, 256, rounds, seconds)
    long = measure(workload.SEQUENCE_LENGTH, 128, rounds, seconds)
    stock, row = "`ReverbReplayBuffer`", harness.Comparison
    return [
        row("Sampling batches of 256 with `as_dataset`, transitions/s", stock,
            short["dataset"], short["stock"], 150),
        row("Sampling batches of 256 with `as_numpy`, transitions/s", "cpprb, in one process",
            short["numpy"], short["cpprb"], 0.5),
        row("Sampling batches of 128 sequences of 100, sequences/s", stock,
            long["dataset"], long["stock"]),
    ]  # fmt: skip
