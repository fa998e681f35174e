"""Does one kind of work on a TorchRL buffer in this process: `torchrl_buffer WORK STEPS`."""

import sys
from collections.abc import Callable

import torch
from tensordict import TensorDict
from torchrl.data import LazyTensorStorage, PrioritizedSampler, ReplayBuffer, SliceSampler

from . import buffer_work
from .buffer_work import BATCH_SIZE, SEQUENCE_LENGTH, STEP_SHAPES, TRANSITION_SHAPES


def random_rows(shapes: dict[str, tuple[int, ...]], count: int) -> TensorDict:
    """Returns `count` rows of noise."""
    return TensorDict(buffer_work.random_rows(shapes, count), batch_size=[count])


def _transitions(steps: int) -> dict[str, torch.Tensor]:
    """A plain dict is sampled a little faster than a `TensorDict` is."""
    return random_rows(TRANSITION_SHAPES, steps).to_dict()


def _uniform(steps: int) -> Callable[[], object]:
    buffer = ReplayBuffer(storage=LazyTensorStorage(steps), batch_size=BATCH_SIZE)
    buffer.extend(_transitions(steps))
    return buffer.sample


def _sequences(steps: int) -> Callable[[], object]:
    buffer = ReplayBuffer(
        storage=LazyTensorStorage(steps),
        sampler=SliceSampler(slice_len=SEQUENCE_LENGTH, traj_key="episode", cache_values=True),
        batch_size=buffer_work.SEQUENCE_BATCH_SIZE * SEQUENCE_LENGTH,
    )
    rows = random_rows(STEP_SHAPES, steps)
    rows["episode"] = torch.arange(steps) // buffer_work.EPISODE_STEPS
    buffer.extend(rows)
    return buffer.sample


def _prioritized(steps: int) -> Callable[[], object]:
    sampler = PrioritizedSampler(steps, alpha=buffer_work.PRIORITY_EXPONENT, beta=1.0)
    buffer = ReplayBuffer(storage=LazyTensorStorage(steps), sampler=sampler, batch_size=BATCH_SIZE)
    buffer.extend(_transitions(steps))

    def sample_and_update() -> None:
        _, info = buffer.sample(return_info=True)
        buffer.update_priority(info["index"], torch.rand(BATCH_SIZE))

    return sample_and_update


_WORK = {"uniform": _uniform, "sequences": _sequences, "prioritized": _prioritized}

if __name__ == "__main__":
    buffer_work.answer_with_counts(_WORK[sys.argv[1]](int(sys.argv[2])))
