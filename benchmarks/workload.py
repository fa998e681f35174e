"""The steps and tables of a typical PPO script: sequences of 100 at stride 1, in two tables."""

import functools
from typing import Any

import numpy as np
from tf_agents.trajectories import StepType, Trajectory

TABLES = ["training_table", "normalization_table"]
SEQUENCE_LENGTH = 100
BLOCK_LENGTH = 400  # The default for such sequences, in all but huge tables.
EPISODE_CALLS = 1000

_OBSERVATION_SIZE = 17
_ACTION_SIZE = 6


def item_config(max_size: int) -> dict[str, Any]:
    """The config of a server with plain Reverb tables, in which each sequence is an item."""
    table = {"sampler": "uniform", "remover": "fifo", "max_size": max_size, "max_times_sampled": 1}
    return {"replay": {"tables": dict.fromkeys(TABLES, table)}}


def block_config(capacity_steps: int) -> dict[str, Any]:
    """The config of a server that stores the same steps once, in blocks."""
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
    """The observer calls of one episode, with HalfCheetah's shapes and random values.

    Args:
        envs: The size of a leading axis of environments, or None for no such axis.
        policy_info: Whether each step also has PPO's distribution parameters.
    """
    rng = np.random.default_rng(0)
    outer = () if envs is None else (envs,)
    types = [StepType.FIRST, *[StepType.MID] * (EPISODE_CALLS - 2), StepType.LAST, StepType.FIRST]

    def floats(*shape: int) -> np.ndarray:
        return np.asarray(rng.standard_normal(outer + shape, np.float32))

    def ppo_info() -> dict[str, Any]:
        return {"dist_params": {"loc": floats(_ACTION_SIZE), "scale_diag": floats(_ACTION_SIZE)}}

    return [
        Trajectory(
            step_type=np.full(outer, types[call]),
            observation=floats(_OBSERVATION_SIZE),
            action=floats(_ACTION_SIZE),
            policy_info=ppo_info() if policy_info else (),
            next_step_type=np.full(outer, types[call + 1]),
            reward=floats(),
            discount=np.ones(outer, np.float32),
        )
        for call in range(EPISODE_CALLS)
    ]
