"""A PPO user's steps and tables: sequences of 100 at stride 1, written to two tables."""

import contextlib
import dataclasses
import functools
import os
import tempfile
from collections.abc import Iterator

import numpy as np
from tf_agents.trajectories import StepType, Trajectory

TABLES = ["training_table", "normalization_table"]
SEQUENCE_LENGTH = 100
BLOCK_LENGTH = 400  # The default for such sequences, in all but huge tables.
EPISODE_CALLS = 1000


def item_config(max_size: int) -> dict:
    table = {"sampler": "uniform", "remover": "fifo", "max_size": max_size, "max_times_sampled": 1}
    return {"replay": {"tables": dict.fromkeys(TABLES, table)}}


def block_config(capacity_steps: int) -> dict:
    return {
        "replay": {
            "sequence_length": SEQUENCE_LENGTH,
            "block_length": BLOCK_LENGTH,
            "capacity_steps": capacity_steps,
            "read_once": True,
            "feed_normalization_table": True,
        }
    }


@functools.cache
def episode(envs: int | None = None, *, policy_info: bool = True) -> list[Trajectory]:
    """One episode of HalfCheetah's shapes, in random numbers. The policy info is PPO's."""
    rng, outer = np.random.default_rng(0), () if envs is None else (envs,)
    types = [StepType.FIRST, *[StepType.MID] * (EPISODE_CALLS - 2), StepType.LAST, StepType.FIRST]

    def floats(*shape: int) -> np.ndarray:
        return np.asarray(rng.standard_normal(outer + shape, np.float32))

    return [
        Trajectory(
            step_type=np.full(outer, types[call]),
            observation=floats(17),
            action=floats(6),
            policy_info={"dist_params": {"loc": floats(6), "scale_diag": floats(6)}}
            if policy_info
            else (),
            next_step_type=np.full(outer, types[call + 1]),
            reward=floats(),
            discount=np.ones(outer, np.float32),
        )
        for call in range(EPISODE_CALLS)
    ]


@dataclasses.dataclass
class Warnings:
    count: int = 0


@contextlib.contextmanager
def counting_warnings() -> Iterator[Warnings]:
    """Reverb writes its warning straight to the process's standard error."""
    found, original = Warnings(), os.dup(2)
    with tempfile.TemporaryFile() as capture:
        os.dup2(capture.fileno(), 2)
        try:
            yield found
        finally:
            os.dup2(original, 2)
            os.close(original)
            capture.seek(0)
            found.count = capture.read().count(b"pending items is alarmingly high")
