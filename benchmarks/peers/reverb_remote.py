"""Writes or samples transitions with Reverb's own client: `reverb_remote WORK ADDRESS`.

Reverb pays for each column of each item, so a transition is packed into one vector.
"""

import math
import sys

import numpy as np
import reverb
import tensorflow as tf
from reverb import structured_writer

from . import buffer_work
from .buffer_work import BATCH_SIZE, STEPS_PER_WRITE

TABLE = "items"

_MOST_PENDING_ITEMS = 50  # Above this, Reverb logs a warning at each item.
_ITEMS_PER_FLUSH = 10
_FLOATS = sum(map(math.prod, buffer_work.TRANSITION_SHAPES.values()))


def _extending(address: str) -> None:
    transitions = np.random.default_rng(0).standard_normal((STEPS_PER_WRITE, _FLOATS), np.float32)
    step = structured_writer.create_reference_step(0)
    config = structured_writer.create_config(pattern=step[-1], table=TABLE)
    writer = reverb.Client(address).structured_writer([config])

    def write() -> None:
        for group in transitions.reshape(-1, _ITEMS_PER_FLUSH, _FLOATS):
            for transition in group:
                writer.append(transition)
            writer.flush(block_until_num_items=_MOST_PENDING_ITEMS - _ITEMS_PER_FLUSH)

    buffer_work.answer_with_counts(write, writer.flush)


def _uniform(address: str) -> None:
    items = reverb.TrajectoryDataset(
        address,
        TABLE,
        shapes=tf.TensorShape([_FLOATS]),
        dtypes=tf.float32,
        max_in_flight_samples_per_worker=BATCH_SIZE,
        num_workers_per_iterator=4,
    )
    batches = iter(items.batch(BATCH_SIZE).prefetch(2))
    buffer_work.answer_with_counts(lambda: next(batches))


_WORK = {"extending": _extending, "uniform": _uniform}

if __name__ == "__main__":
    _WORK[sys.argv[1]](sys.argv[2])
