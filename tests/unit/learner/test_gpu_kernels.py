"""Every operation of an update has a GPU kernel in TensorFlow's registry."""

import numpy as np
import pytest
import tensorflow as tf

from learner.algorithms import registry
from learner.updates.devices import Devices
from sluice_core.spaces.actions import action_leaves, option_count
from tests.support import blank_rounds, gpu_kernels
from tests.support.in_process import task_of
from tests.support.processes import tiny
from tests.toy_envs import ACTION_SPACES

# The texts of assertions. They stay on the host, where the GPU's kernel of `Assert` reads them.
TEXTS = {"Const(string)"}


def any_spaces(observation, action):
    kwargs = {"observation": observation, "action": action}
    return {"id": "tests.toy_envs:AnySpaces-v0", "kwargs": kwargs}


def masked_spaces(observation, action):
    env = any_spaces(observation, action)
    all_legal = [1] * option_count(action_leaves(ACTION_SPACES[action]))
    env["kwargs"]["first_info"] = {"mask": all_legal}
    return env | {"action_mask": "mask"}


# The "nested" observation has bytes, integers, flags, categories and floats.
CONFIGS = {
    "recurrent ppo": tiny(
        "ppo",
        env=masked_spaces("nested", "mixed"),
        agent__recurrent_size=4,
        agent__recurrent_steps=2,
    ),
    "ppo on images": tiny("ppo", env=any_spaces("colour", "matrix")),
    "sac": tiny("sac", env=any_spaces("nested", "boxes"), replay__prioritized=True),
    "dqn on images": tiny(
        "dqn",
        env=masked_spaces("gray", "choices"),
        agent__encoder="resnet",
        replay__prioritized=True,
        learner__mixed_precision=True,
    ),
}


@pytest.fixture(autouse=True)
def _quick_weights(monkeypatch):
    """An encoder's orthogonal weights take seconds to make, and no value matters here."""
    monkeypatch.setattr(tf.keras.initializers, "Orthogonal", lambda gain: tf.zeros)


def traced_round(config, strategy):
    """Traces a round of updates, on the data that the algorithm's own loop would give it."""
    task = task_of(config)
    trainer = registry.build(task, Devices(strategy))
    data = blank_rounds.updater_data(task, trainer)
    with tf.summary.record_if(False), strategy.scope():
        return trainer.updater.function.get_concrete_function(data, tf.constant(1.0))


@pytest.mark.parametrize("config", CONFIGS.values(), ids=CONFIGS)
def test_every_operation_of_an_update_on_several_devices_has_a_gpu_kernel(config):
    # The round is only traced, so the second device need not exist.
    two_devices = tf.distribute.MirroredStrategy(["/CPU:0", "/CPU:1"])
    assert gpu_kernels.without_kernel(traced_round(config, two_devices)) <= TEXTS


def test_operations_without_a_kernel_are_found_inside_a_loop():
    def step(frames, flags, floats):
        return tf.gather(frames, [1, 0]), tf.split(flags, 2)[0], tf.gather(floats, [1, 0])

    def loop(*columns):
        shapes = (tf.TensorShape([None]),) * 3
        return tf.while_loop(lambda *_: tf.constant(True), step, columns, shapes)

    columns = [np.zeros(2, dtype) for dtype in (np.uint8, bool, np.float32)]
    function = tf.function(loop, autograph=False).get_concrete_function(*columns)
    assert gpu_kernels.without_kernel(function) == {"GatherV2(int32, int32, uint8)", "Split(bool)"}
