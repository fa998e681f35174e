"""SAC's update alone, on batches held in memory: `python -m benchmarks.bare_update SECONDS`."""

import sys

import numpy as np

from learner import command
from learner.tensorflow_import import importing_tensorflow
from sluice_core.algorithms.sac import SacConfig
from sluice_core.config import loader
from sluice_core.envs.task import describe

from . import harness


def updates_per_second(seconds: float) -> float:
    task = describe(loader.load("sac_halfcheetah"))
    assert isinstance(task.agent, SacConfig)
    command.share_cores(task)
    with importing_tensorflow():
        from learner.algorithms import registry
    agent = registry.build(task)
    outer, rng = (task.agent.updates_per_publish, task.agent.batch_size), np.random.default_rng(0)
    shapes = {"before/0": (17,), "after/0": (17,), "action": (6,), "reward": (), "discount": ()}
    batches = {name: rng.random(outer + shape, np.float32) for name, shape in shapes.items()}
    return outer[0] / harness.seconds_each(lambda: agent.learn(batches, outer[0]), seconds)


if __name__ == "__main__":
    print(updates_per_second(float(sys.argv[1])))
