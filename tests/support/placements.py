"""Prints as JSON which devices batches are on, when a second logical CPU stands in for a GPU.

Run it as `python -m tests.support.placements`, since a process sets its devices only once.
"""

import json
from unittest import mock

import numpy as np
import tensorflow as tf

from learner.algorithms import ppo_minibatches, registry
from learner.loops import rounds
from sluice.streams.ungrouping import ungrouped
from tests.support import blank_rounds
from tests.support.in_process import task_of
from tests.support.processes import tiny

STAND_IN = "/device:CPU:1"


def _devices_of(batch):
    """The last part of each device's name, such as "CPU:1", or "NumPy" for an array."""
    names = {getattr(leaf, "device", "NumPy") for leaf in tf.nest.flatten(batch)}
    return sorted(name.rpartition("device:")[2] for name in names)


def _ppo_rollout():
    task = task_of(tiny("ppo"))
    data = blank_rounds.updater_data(task, registry.build(task))
    del data[ppo_minibatches.INDICES]  # They are int32, which TensorFlow keeps on the host.
    return data


def _off_policy_round():
    task = task_of(tiny("sac"))
    sampler = mock.Mock(take=lambda count: {"reward": np.zeros(count, np.float32)})
    with rounds.RoundStream(sampler, sampler.take(1), task.agent) as stream:
        return stream.next_round()


def _dataset_batches():
    groups = tf.data.Dataset.from_tensors(np.zeros((4, 2), np.float32)).repeat()
    default = ungrouped(groups, device=None)
    on_cpu = ungrouped(groups, device="/CPU:0")
    prefetch = tf.data.experimental.prefetch_to_device(STAND_IN)
    datasets = {
        "dataset": default,
        "map": default.map(tf.negative),
        "take": default.take(9),
        "prefetch last": on_cpu.map(tf.negative).take(9).apply(prefetch),
    }
    return {name: next(iter(dataset)) for name, dataset in datasets.items()}


def main():
    cpu = tf.config.list_physical_devices("CPU")[0]
    tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
    gpus = [tf.config.LogicalDevice(STAND_IN, "GPU")]
    with mock.patch.object(tf.config, "list_logical_devices", return_value=gpus):
        batches = {"ppo": _ppo_rollout(), "off-policy": _off_policy_round(), **_dataset_batches()}
    print(json.dumps({name: _devices_of(batch) for name, batch in batches.items()}))


if __name__ == "__main__":
    main()
