"""Batches are on the device before an update needs them, and are not copied back."""

import json
import sys

import numpy as np
import pytest
import tensorflow as tf

from learner.algorithms import registry
from learner.trainer import Diverged
from tests.support.in_process import task_of
from tests.support.processes import Process, tiny


def test_learners_batches_are_on_the_device_and_a_dataset_must_end_in_its_prefetch():
    """CPU:1 stands in for the GPU."""
    with Process(sys.executable, "-m", "tests.support.placements") as process:
        placements = json.loads(process.succeeds().stdout)
    assert placements == {
        "ppo": ["CPU:1"],
        "off-policy": ["CPU:1"],
        "dataset": ["CPU:1"],
        "map": ["CPU:0"],
        "take": ["CPU:0"],
        "prefetch last": ["CPU:1"],
    }


class OnDevice:
    """A tensor that refuses to be copied back into NumPy."""

    def __init__(self, array):
        self._tensor = tf.constant(array)

    def __tf_tensor__(self, dtype=None, name=None):
        return self._tensor

    def __array__(self, dtype=None):
        raise AssertionError("A batch was copied back from the device.")


def test_a_custom_agent_trains_on_each_batch_in_turn_without_copying_it_back():
    config = tiny("dqn", env={"id": "CartPole-v1"})
    del config["agent"]["hidden_sizes"]
    config["agent"] |= {"type": "custom", "factory": "tests.support.user_agents:dqn_without_onnx"}
    trainer = registry.build(task_of(config))
    (specs,), _ = trainer._traced_update.structured_input_signature
    arrays = {
        name: np.zeros((3, *spec.shape), spec.dtype.as_numpy_dtype) for name, spec in specs.items()
    }
    arrays["reward"][2] = np.nan
    batches = {name: OnDevice(array) for name, array in arrays.items()}
    assert np.isfinite(trainer.learn(batches, updates=2).metrics["loss"])
    with pytest.raises(Diverged):
        trainer.learn(batches, updates=3)
