"""Numbered TF-Agents steps, and reading back what was written."""

import numpy as np
import reverb
import tree
from tf_agents.trajectories import StepType, Trajectory

from sluice import BlockObserver, SequenceStream


def episodes(lengths, first_number=0):
    """The calls of episodes with these many steps, each with its boundary. Observed: the number."""
    types = []
    for length in lengths:
        types += [StepType.FIRST, *[StepType.MID] * (length - 1), StepType.LAST]
    return [
        Trajectory(
            step_type=now,
            observation={"number": np.int64(number), "pixels": np.full((2, 2), number % 256, "u1")},
            action=np.float32([number, -number]),
            policy_info={"log_probability": np.float32(-number), "nothing": ()},
            next_step_type=following,
            reward=np.float32(number / 2),
            discount=np.float32(0.5),
        )
        for number, (now, following) in enumerate(
            zip(types, [*types[1:], StepType.FIRST], strict=True), first_number
        )
    ]


def batched(*streams):
    return [tree.map_structure(lambda *a: np.stack(a), *c) for c in zip(*streams, strict=False)]


def write(server, calls, **options):
    with BlockObserver(server, **options) as observer:
        for call in calls:
            observer(call)


def comparable(columns):
    return [(column.dtype.str, column.shape, column.tolist()) for column in columns]


def take_items(address, table):
    """Empties a read-once table with Reverb's own client."""
    client = reverb.Client(address)
    size = client.server_info(10)[table].current_size
    samples = client.sample(table, size, emit_timesteps=False) if size else ()
    return [comparable(sample.data) for sample in samples]


def numbers(batches):
    return [tuple(row) for b in batches for row in b.observation["number"].numpy().tolist()]


def all_windows(server, length=2, **options):
    """The numbers of every window that a read-once table holds."""
    with SequenceStream(server, sequence_length=length, batch_size=64, **options) as stream:
        return sorted(numbers(stream.as_dataset(until_empty=True)))


def sampled_windows(server, length=2, batches=20):
    with SequenceStream(server, sequence_length=length, batch_size=2000) as stream:
        return sorted(set(numbers(stream.as_dataset().take(batches))))
