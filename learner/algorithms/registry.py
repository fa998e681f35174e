"""Finds the trainer of a config's algorithm: the module in this folder named like `agent.type`."""

import importlib

import tensorflow as tf

from sluice_core.envs.task import Task

from ..trainer import Trainer
from ..updates.devices import Devices

_SEED_LIMIT = 2**32  # Keras also seeds NumPy's global generator, which takes nothing larger.


def build(task: Task, devices: Devices | None = None) -> Trainer:
    """Seeds TensorFlow, and makes the task's trainer with the `TRAINER` class of its module.

    Without `devices`, the trainer uses TensorFlow's default device.
    """
    tf.keras.utils.set_random_seed(task.config.seed % _SEED_LIMIT)
    devices = devices or Devices(tf.distribute.get_strategy())
    module = importlib.import_module(f".{task.agent.type}", __package__)
    if not task.agent.can_use_several_devices:
        return module.TRAINER(task, task.agent, devices)
    with devices.strategy.scope():  # Variables that are made in here are mirrored on each device.
        return module.TRAINER(task, task.agent, devices)
