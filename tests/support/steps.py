"""Makes numbered TF-Agents steps, writes them to a server, and reads back what was written."""

import numpy as np
import reverb
import tree
from tf_agents.trajectories import StepType, Trajectory

from sluice import BlockObserver, SequenceStream


def episodes(lengths, first_number=0):
    """Returns what a driver passes to an observer during episodes with these numbers of steps.

    Each episode is followed by its boundary step. Every field of a call is made from its number.
    """
    step_types = []
    for length in lengths:
        step_types += [StepType.FIRST, *[StepType.MID] * (length - 1), StepType.LAST]
    next_step_types = [*step_types[1:], StepType.FIRST]
    pairs = zip(step_types, next_step_types, strict=True)
    return [_call(number, *pair) for number, pair in enumerate(pairs, first_number)]


def _call(number, step_type, next_step_type):
    return Trajectory(
        step_type=step_type,
        observation={"number": np.int64(number), "pixels": np.full((2, 2), number % 256, "u1")},
        action=np.float32([number, -number]),
        policy_info={"log_probability": np.float32(-number), "nothing": ()},
        next_step_type=next_step_type,
        reward=np.float32(number / 2),
        discount=np.float32(0.5),
    )


def batched(*streams):
    """Stacks the calls of several environments into batched calls, as far as the shortest goes."""
    return [
        tree.map_structure(lambda *leaves: np.stack(leaves), *calls)
        for calls in zip(*streams, strict=False)
    ]


def write(server, calls, **options):
    """Passes the calls to a `BlockObserver`, and blocks until the server has them."""
    with BlockObserver(server, **options) as observer:
        for call in calls:
            observer(call)


def comparable(columns):
    """Returns arrays in a form that `==` compares by dtype, shape and values."""
    return [(column.dtype.str, column.shape, column.tolist()) for column in columns]


def take_items(address, table):
    """Empties a read-once table with Reverb's own client, and returns its items."""
    client = reverb.Client(address)
    size = client.server_info(timeout=10)[table].current_size
    samples = client.sample(table, size, emit_timesteps=False) if size else ()
    return [comparable(sample.data) for sample in samples]


def numbers(batches):
    """Returns the numbers of the steps in each sequence of these `Trajectory` batches."""
    sequences = []
    for batch in batches:
        sequences += map(tuple, batch.observation["number"].numpy().tolist())
    return sequences


def all_windows(server, length=2, **options):
    """Empties a read-once table, and returns the numbers of all its windows, in order."""
    with SequenceStream(server, sequence_length=length, batch_size=64, **options) as stream:
        return sorted(numbers(stream.as_dataset(until_empty=True)))


def sampled_windows(server, length=2, batches=20):
    """Samples a table many times, and returns the numbers of the distinct windows, in order."""
    with SequenceStream(server, sequence_length=length, batch_size=2000) as stream:
        return sorted(set(numbers(stream.as_dataset().take(batches))))
