"""Finds the trainer of a config's algorithm: the module in this folder named like `agent.type`."""

import importlib
import importlib.util
from collections.abc import Callable

import tensorflow as tf

from sluice_client.errors import SluiceError
from sluice_core.algorithms.declaration import Algorithm, BuiltInNetworks
from sluice_core.envs.task import Task

from ..networks import user_encoder
from ..trainer import Trainer
from ..updates.devices import Devices

_SEED_LIMIT = 2**32  # Keras also seeds NumPy's global generator, which takes nothing larger.


def build(task: Task, devices: Devices | None = None) -> Trainer:
    """Seeds TensorFlow, and makes the task's trainer with the `TRAINER` class of its module.

    Without `devices`, the trainer uses TensorFlow's default device.

    Raises:
        SluiceError: The algorithm is declared, but has no trainer.
        ConfigError: The user's own encoder cannot work.
    """
    tf.keras.utils.set_random_seed(task.config.seed % _SEED_LIMIT)
    devices = devices or Devices(tf.distribute.get_strategy())
    trainer_class = find_trainer_class(task.agent.type)
    if not task.agent.can_use_several_devices:
        return trainer_class(task, task.agent, devices)
    with devices.strategy.scope():  # Variables that are made in here are mirrored on each device.
        trainer = trainer_class(task, task.agent, devices)
    if isinstance(task.agent, BuiltInNetworks) and task.agent.has_user_encoder:
        user_encoder.check_publishable(trainer.policy.serialize, task.agent.encoder)
    return trainer


def find_trainer_class(agent_type: str) -> Callable[[Task, Algorithm, Devices], Trainer]:
    """Imports the module of an `agent.type`, and returns its `TRAINER`.

    Raises:
        SluiceError: There is no such module, or it has no `TRAINER`.
    """
    module_name = f"{__package__}.{agent_type}"
    path = f"learner/algorithms/{agent_type}.py"
    if importlib.util.find_spec(module_name) is None:
        raise SluiceError(
            f"agent.type {agent_type} is declared in sluice_core/algorithms, but has no trainer. "
            f"Write one in {path}, and name its class TRAINER there."
        )
    module = importlib.import_module(module_name)
    if not hasattr(module, "TRAINER"):
        raise SluiceError(f"{path} has no TRAINER. Set that name to the class of its trainer.")
    return module.TRAINER
