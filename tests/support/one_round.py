"""Makes one round of each agent's updates on fixed batches, on whatever devices it is given.

As a program: `python -m tests.support.one_round OUTPUT.npz LOGICAL_CPUS`.
"""

import os
import sys
import threading

import numpy as np
import tensorflow as tf

from learner.algorithms import registry
from learner.updates import chief
from learner.updates.devices import choose
from learner.updates.followers import follow
from tests.support.in_process import task_of
from tests.support.processes import tiny

CAMERA = {
    "id": "tests.toy_envs:AnySpaces-v0",
    "kwargs": {"observation": "camera_and_state", "action": "matrix"},
}
CONFIGS = {
    "ppo": tiny(
        "ppo",
        env={"id": "Pendulum-v1"},
        agent__recurrent_size=4,
        agent__recurrent_steps=2,
        agent__batch_size=16,
        agent__max_gradient_norm=0.1,
    ),
    "sac": tiny("sac", env=CAMERA, replay__prioritized=True),
    "dqn": tiny("dqn", env={"id": "CartPole-v1"}, replay__prioritized=True),
}


def data_for(name):
    """Three batches of 16 random examples, as the named algorithm's updater takes them."""
    rng = np.random.default_rng(0)

    def floats(*shape):
        return rng.standard_normal(shape, np.float32)

    if name == "ppo":
        columns = {key: floats(96) for key in ("acted", "advantage", "return")}
        columns |= {"observation/0": floats(96, 3), "action": floats(96, 1), "state": floats(96, 4)}
        return columns | {
            "carried": floats(96) > 0,
            "minibatches": rng.permutation(48).reshape(3, 8, 2),
        }
    columns = {key: np.abs(floats(3, 16)) for key in ("reward", "discount", "weight")}
    if name == "dqn":
        sides = {f"{side}/0": floats(3, 16, 4) for side in ("before", "after")}
        return columns | sides | {"action": rng.integers(2, size=(3, 16))}
    for side in ("before", "after"):
        columns[f"{side}/0"] = rng.integers(256, size=(3, 16, 36, 36, 1), dtype=np.uint8)
        columns[f"{side}/1"] = floats(3, 16, 3)
    return columns | {"action": floats(3, 16, 2, 2), "noise": floats(3, 16, 2, 4)}


def one_round(devices, names=tuple(CONFIGS), **learner):
    """Returns each weight's change, each loss and each example's error. `learner` is config."""
    results = {}
    for name in names:
        config = CONFIGS[name] | {"learner": {"compile": False, **learner}}
        config["agent"] = config["agent"] | {"learning_rate": 0.03}
        task = task_of(config)
        trainer = registry.build(task, devices)
        variables = trainer.weights | trainer.training_state
        # Adam's first steps are the gradient's sign, which would hide its size and magnify noise.
        for key, variable in trainer.training_state.items():
            if "/v/" in key:
                variable.assign(tf.ones_like(variable))
        before = {key: variable.numpy() for key, variable in trainer.weights.items()}
        if not devices.is_chief:
            follow(devices.peers, task.config, trainer.updater, variables, threading.Event())
        else:
            if devices.peers:
                chief.send_start(devices.peers, task.config, variables)
            losses, errors = trainer.updater(data_for(name), 3)
            results |= {f"{name}/losses": list(losses.values()), f"{name}/errors": errors}
            if devices.peers:
                chief.send_end(devices.peers, "done")
        results |= {f"{name}/{k}": trainer.weights[k].numpy() - v for k, v in before.items()}
    return results


if __name__ == "__main__":
    cpu = tf.config.list_physical_devices("CPU")[0]
    logical_cpus = [tf.config.LogicalDeviceConfiguration()] * int(sys.argv[2])
    tf.config.set_logical_device_configuration(cpu, logical_cpus)
    tf_config = os.environ.get("TF_CONFIG", "")
    devices = choose(task_of(CONFIGS["dqn"]).config, tf_config, threading.Event())
    np.savez(sys.argv[1], devices=devices.count, **one_round(devices))
