"""Times sampling from `SequenceStream`, beside TF-Agents' `ReverbReplayBuffer`."""

import collections
import functools
import statistics
from collections.abc import Callable, Iterable

import tensorflow as tf
from tf_agents.replay_buffers.reverb_replay_buffer import ReverbReplayBuffer

from sluice import BlockObserver, FlushingObserver, SequenceStream

from . import harness, workload
from .results import Results
from .tables import Comparison
from .timing import sequences_per_second

_STORED_STEPS = 100_000
_TRANSITION_LENGTH = 2


def compare(rounds: int, seconds: float) -> Results:
    """The rates of sampling transitions, and of sampling long sequences."""
    transitions = _measure(_TRANSITION_LENGTH, 256, rounds, seconds)
    sequences = _measure(workload.SEQUENCE_LENGTH, 128, rounds, seconds)
    comparisons = [
        Comparison(
            work="Sampling batches of 256 with `as_dataset`, transitions/s",
            peer="`ReverbReplayBuffer`",
            ours=transitions["as_dataset"],
            theirs=_faster_reverb(transitions),
        ),
        Comparison(
            work="Sampling batches of 128 sequences of 100, sequences/s",
            peer="`ReverbReplayBuffer`",
            ours=sequences["as_dataset"],
            theirs=_faster_reverb(sequences),
        ),
    ]
    return Results(comparisons)


def _faster_reverb(rates: dict[str, list[float]]) -> list[float]:
    return max(rates["reverb serial"], rates["reverb parallel"], key=statistics.median)


def _measure(length: int, batch_size: int, rounds: int, seconds: float) -> dict[str, list[float]]:
    """Each reader's sequences a second in each round, from servers that hold the same steps.

    Transitions have the fields of an off-policy agent, and longer sequences those of PPO.
    """
    steps = workload.episode(policy_info=length > _TRANSITION_LENGTH)
    spec = tf.nest.map_structure(lambda array: tf.TensorSpec(array.shape, array.dtype), steps[0])
    rates = collections.defaultdict(list)
    with (
        harness.server({"replay": {"tables": {"items": {"max_size": _STORED_STEPS}}}}) as items,
        harness.server({"replay": {"sequence_length": length}}) as blocks,
    ):
        with (
            FlushingObserver(items.address, "items", length) as item_observer,
            BlockObserver(blocks.address) as block_observer,
        ):
            for step in steps * (_STORED_STEPS // len(steps)):
                item_observer(step)
                block_observer(step)
        buffer = ReverbReplayBuffer(spec, "items", length, server_address=items.address)
        reverb_dataset = functools.partial(buffer.as_dataset, batch_size, length)
        stream = SequenceStream(blocks.address, sequence_length=length, batch_size=batch_size)
        with stream:
            readers: dict[str, Callable[[], Iterable]] = {
                "reverb serial": lambda: reverb_dataset().prefetch(2),
                "reverb parallel": lambda: reverb_dataset(num_parallel_calls=2).prefetch(2),
                "as_dataset": stream.as_dataset,
            }
            for _ in range(rounds):
                for name, make_batches in readers.items():
                    rates[name].append(sequences_per_second(make_batches(), batch_size, seconds))
    return rates
