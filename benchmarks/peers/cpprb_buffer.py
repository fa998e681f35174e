"""Does one kind of work on a cpprb buffer in this process: `cpprb_buffer WORK STEPS`."""

import sys
from collections.abc import Callable

import numpy as np
from cpprb import PrioritizedReplayBuffer, ReplayBuffer

from . import buffer_work
from .buffer_work import BATCH_SIZE, TRANSITION_SHAPES

_FIELDS = {name: {"shape": shape or 1} for name, shape in TRANSITION_SHAPES.items()}


def _uniform(steps: int) -> Callable[[], object]:
    buffer = ReplayBuffer(steps, _FIELDS)
    buffer.add(**buffer_work.random_rows(TRANSITION_SHAPES, steps))
    return lambda: buffer.sample(BATCH_SIZE)


def _prioritized(steps: int) -> Callable[[], object]:
    buffer = PrioritizedReplayBuffer(steps, _FIELDS, alpha=buffer_work.PRIORITY_EXPONENT)
    buffer.add(**buffer_work.random_rows(TRANSITION_SHAPES, steps))
    rng = np.random.default_rng(0)

    def sample_and_update() -> None:
        batch = buffer.sample(BATCH_SIZE)
        buffer.update_priorities(batch["indexes"], rng.random(BATCH_SIZE))

    return sample_and_update


def _adding(steps: int) -> Callable[[], object]:
    buffer = ReplayBuffer(steps, _FIELDS)
    row = {name: rows[0] for name, rows in buffer_work.random_rows(TRANSITION_SHAPES, 1).items()}
    return lambda: buffer.add(**row)


_WORK = {"uniform": _uniform, "prioritized": _prioritized, "adding": _adding}

if __name__ == "__main__":
    buffer_work.answer_with_counts(_WORK[sys.argv[1]](int(sys.argv[2])))
