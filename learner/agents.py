"""From the config's `agent` section to an algorithm."""

import tensorflow as tf

from sluice_core.config_agents import CustomConfig, DqnConfig, PpoConfig
from sluice_core.environments import Task

from .algorithm import Algorithm
from .custom import Custom
from .devices import Devices
from .dqn import Dqn
from .ppo import Ppo
from .sac import Sac


def build(task: Task, devices: Devices | None = None) -> Algorithm:
    tf.keras.utils.set_random_seed(task.config.seed % 2**32)
    if isinstance(task.agent, CustomConfig):
        return Custom(task, task.agent)
    return build_own(task, devices or Devices(tf.distribute.get_strategy()))


def build_own(task: Task, devices: Devices) -> Ppo | Dqn | Sac:
    """One of Sluice's agents, which can train on several devices."""
    assert not isinstance(task.agent, CustomConfig)
    with devices.strategy.scope():
        if isinstance(task.agent, PpoConfig):
            return Ppo(task, task.agent, devices)
        if isinstance(task.agent, DqnConfig):
            return Dqn(task, task.agent, devices)
        return Sac(task, task.agent, devices)
