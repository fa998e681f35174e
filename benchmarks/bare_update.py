"""SAC's update alone, on batches held in memory: `python -m benchmarks.bare_update SECONDS`."""

import sys

import numpy as np

from learner import command
from sluice_core import config_loader, environments
from sluice_core.config_agents import SacConfig

from . import harness


def updates_per_second(seconds: float) -> float:
    task = environments.describe(config_loader.load("sac_halfcheetah"))
    assert isinstance(task.agent, SacConfig)
    command.share_cores(task)
    agent = command.with_tensorflow("agents").build(task)
    outer, rng = (task.agent.updates_per_publish, task.agent.batch_size), np.random.default_rng(0)
    shapes = {"before/0": (17,), "after/0": (17,), "action": (6,), "reward": (), "discount": ()}
    batches = {name: rng.random(outer + shape, np.float32) for name, shape in shapes.items()}
    return outer[0] / harness.seconds_each(lambda: agent.learn(batches, outer[0]), seconds)


if __name__ == "__main__":
    print(updates_per_second(float(sys.argv[1])))
