"""Writes or samples transitions with Reverb's own client: `reverb_remote WORK ADDRESS`.

Reverb pays for each column of each item, so a transition is packed into one vector. Batched work
goes further, and makes one item of all the transitions of a write.
"""

import functools
import itertools
import math
import sys
from collections.abc import Iterator

import numpy as np
import reverb
import tensorflow as tf
from reverb import structured_writer

from . import buffer_work
from .buffer_work import BATCH_SIZE, STEPS_PER_WRITE, WRITES_PER_CALL

TABLE = "items"

_MOST_PENDING_ITEMS = 50  # Above this, Reverb logs a warning at each item.
_ITEMS_PER_FLUSH = 10
_FLOATS = sum(map(math.prod, buffer_work.TRANSITION_SHAPES.values()))
_TRANSITIONS = np.random.default_rng(0).standard_normal((STEPS_PER_WRITE, _FLOATS), np.float32)


def _writer(address: str) -> structured_writer.StructuredWriter:
    """Returns a writer that makes an item of each array that it is given."""
    step = structured_writer.create_reference_step(0)
    config = structured_writer.create_config(pattern=step[-1], table=TABLE)
    return reverb.Client(address).structured_writer([config])


def _items(address: str, shape: list[int]) -> Iterator[reverb.ReplaySample]:
    """Returns endless batches of items."""
    items = reverb.TrajectoryDataset(
        address,
        TABLE,
        shapes=tf.TensorShape(shape),
        dtypes=tf.float32,
        max_in_flight_samples_per_worker=BATCH_SIZE,
        num_workers_per_iterator=4,
    )
    return iter(items.batch(BATCH_SIZE).prefetch(2))


def _count_received(address: str, steps_per_item: int) -> dict[str, int]:
    inserts = reverb.Client(address).server_info()[TABLE].rate_limiter_info.insert_stats
    return {"received_steps": steps_per_item * inserts.completed}


def _extending(address: str) -> None:
    writer = _writer(address)

    def write() -> None:
        for group in _TRANSITIONS.reshape(-1, _ITEMS_PER_FLUSH, _FLOATS):
            for transition in group:
                writer.append(transition)
            writer.flush(block_until_num_items=_MOST_PENDING_ITEMS - _ITEMS_PER_FLUSH)

    buffer_work.answer_with_counts(write, writer.flush)


def _uniform(address: str) -> None:
    batches = _items(address, [_FLOATS])
    report = functools.partial(_count_received, address, 1)
    buffer_work.answer_with_counts(lambda: next(batches), report=report)


def _extending_batched(address: str) -> None:
    writer = _writer(address)
    write_numbers = itertools.count(1)

    def write() -> None:
        writer.append(_TRANSITIONS)
        if next(write_numbers) % WRITES_PER_CALL == 0:
            writer.flush(block_until_num_items=_MOST_PENDING_ITEMS - WRITES_PER_CALL - 1)

    buffer_work.answer_with_counts(write, writer.flush)


def _shuffled_batches(address: str) -> Iterator[np.ndarray]:
    """Yields each fetched transition once, which is about what Sluice's reader does."""
    rng = np.random.default_rng(0)
    for items in _items(address, [STEPS_PER_WRITE, _FLOATS]):
        transitions = items.data.numpy().reshape(-1, _FLOATS)
        for indices in rng.permutation(len(transitions)).reshape(-1, BATCH_SIZE):
            yield transitions.take(indices, axis=0)


def _uniform_batched(address: str) -> None:
    batches = _shuffled_batches(address)
    report = functools.partial(_count_received, address, STEPS_PER_WRITE)
    buffer_work.answer_with_counts(lambda: next(batches), report=report)


_WORK = {
    "extending": _extending,
    "uniform": _uniform,
    "extending_batched": _extending_batched,
    "uniform_batched": _uniform_batched,
}

if __name__ == "__main__":
    _WORK[sys.argv[1]](sys.argv[2])
