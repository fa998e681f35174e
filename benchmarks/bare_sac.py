"""Times SAC's update alone, on batches held in memory: `python -m benchmarks.bare_sac SECONDS`.

This is the most that a learner could reach if replay cost nothing.
"""

import sys

import numpy as np

from sluice_core.algorithms.sac import SacConfig
from sluice_core.config import loader
from sluice_core.envs.task import make_task

from . import bare_trainer
from .timing import seconds_per_call

# The arrays of one HalfCheetah transition, as the learner's trainer takes them.
_SHAPES = {"before/0": (17,), "after/0": (17,), "action": (6,), "reward": (), "discount": ()}


def updates_per_second(seconds: float) -> float:
    """The rate of the `sac_halfcheetah` preset's updates."""
    task = make_task(loader.load("sac_halfcheetah"))
    assert isinstance(task.agent, SacConfig)
    trainer = bare_trainer.build(task)
    updates = task.agent.updates_per_publish
    rng = np.random.default_rng(0)
    batches = {
        name: rng.random((updates, task.agent.batch_size, *shape), np.float32)
        for name, shape in _SHAPES.items()
    }
    return updates / seconds_per_call(lambda: trainer.learn(batches, updates), seconds)


if __name__ == "__main__":
    print(updates_per_second(float(sys.argv[1])))
