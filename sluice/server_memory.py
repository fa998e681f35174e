"""Estimates the memory that a run's replay server needs when its buffers are full."""

import dataclasses

from replay_server.store import sizing
from sluice_core.config.to_replay_spec import replay_spec
from sluice_core.envs import goals
from sluice_core.envs.task import Task


def estimate_bytes(task: Task, *, must_fit_here: bool) -> float:
    """Returns the bytes for the server, `training_table` and any demonstrations.

    Other named buffers and plain tables are left out, as the size of their rows is not known.

    Raises:
        ConfigError: A buffer is impossible or, with `must_fit_here`, too large for this machine.
    """
    config = task.config
    spec = replay_spec(config, task.layout, goals.longest_episode(config))
    total = float(sizing.PROCESS_BYTES)
    for buffer in spec.buffers:
        if buffer is spec.buffer or config.replay.holds_demonstrations(buffer.name):
            planned = buffer if must_fit_here else dataclasses.replace(buffer, check_memory=False)
            block_format = sizing.plan_blocks(planned, task.layout)
            total += sizing.estimate_bytes(planned, block_format) - sizing.PROCESS_BYTES
    return total
