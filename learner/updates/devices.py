"""Chooses the devices that the learner trains on: a CPU, GPUs, or those of several hosts."""

import dataclasses
import logging
import threading

import tensorflow as tf

from sluice_client.errors import ConfigError
from sluice_client.waiting import Wait, in_thread
from sluice_core.algorithms.declaration import Algorithm
from sluice_core.config.schema import Config

from . import cluster
from .gpus import claim_gpus
from .peers import Peers

_log = logging.getLogger("sluice")


@dataclasses.dataclass(frozen=True)
class Devices:
    """The devices that share each update.

    Attributes:
        strategy: The `tf.distribute` strategy that spans them.
        peers: The link to the other learner processes, or None if this is the only one.
    """

    strategy: tf.distribute.Strategy
    peers: Peers | None = None

    @property
    def count(self) -> int:
        """How many devices each batch is split over, on all hosts together."""
        return self.strategy.num_replicas_in_sync

    @property
    def is_chief(self) -> bool:
        """Whether this is the learner that reads replay, publishes and saves. A lone one is."""
        return self.peers is None or self.peers.index == 0


def choose(config: Config, tf_config: str, stop: threading.Event) -> Devices:
    """Sets TensorFlow up for the devices that the config and `TF_CONFIG` ask for.

    Call it before anything else runs in TensorFlow. It blocks until every learner has joined.

    Args:
        config: The run's config.
        tf_config: The text of `TF_CONFIG`, or "" if that is unset. TensorFlow reads the learners'
            addresses from the variable itself, so the two must be the same.
        stop: Ends the wait for the other learners.

    Raises:
        ConfigError: If the devices are not there, or the algorithm cannot be trained on them.
        WaitTimeout: If another learner has not joined within `connect_timeout_seconds`.
        Interrupted: If `stop` is set while it waits.
    """
    agent_config = config.agent
    one_device_only = agent_config is not None and not agent_config.can_use_several_devices
    gpus = claim_gpus(config.learner.device, at_most_one=one_device_only)
    learners = cluster.parse(tf_config)
    if learners.size == 1:
        devices = _local_devices("GPU" if gpus else "CPU")
    elif agent_config is not None and one_device_only:
        raise ConfigError(f"A {agent_config.type} agent trains on one device. Unset TF_CONFIG.")
    else:
        devices = _join(learners, config.connect_timeout_seconds, stop)
    if agent_config is not None:
        _check_batch_splits(agent_config, devices.count)
    split = f", with each batch split over {devices.count} devices" if devices.count > 1 else ""
    _log.info("Training on %s%s.", _describe(config.learner.device, gpus), split)
    return devices


def _local_devices(device_type: str) -> Devices:
    names = [device.name for device in tf.config.list_logical_devices(device_type)]
    if len(names) > 1:
        return Devices(tf.distribute.MirroredStrategy(names))
    return Devices(tf.distribute.get_strategy())


def _join(learners: cluster.Cluster, timeout_seconds: float, stop: threading.Event) -> Devices:
    """Blocks until all the learners have started. TensorFlow's own wait cannot be interrupted."""
    wait = Wait(
        f"the other {learners.size - 1} learners of TF_CONFIG",
        stop=stop,
        quiet_seconds=10.0,
        timeout_seconds=timeout_seconds,
    )
    strategy = in_thread(tf.distribute.MultiWorkerMirroredStrategy, wait)
    return Devices(strategy, Peers(learners.size, learners.own_index))


def _check_batch_splits(agent_config: Algorithm, device_count: int) -> None:
    smallest_batch = device_count * agent_config.steps_per_example
    if agent_config.batch_size % smallest_batch:
        raise ConfigError(
            f"agent.batch_size ({agent_config.batch_size}) cannot be split evenly over "
            f"{device_count} devices. Make it a multiple of {smallest_batch}, or show fewer GPUs "
            "with CUDA_VISIBLE_DEVICES."
        )


def _describe(wanted_device: str, gpus: list[tf.config.PhysicalDevice]) -> str:
    """This machine's part of the devices, in words for the log."""
    if not gpus:
        return "the CPU" if wanted_device == "cpu" else "the CPU (TensorFlow sees no GPU)"
    name = tf.config.experimental.get_device_details(gpus[0]).get("device_name")
    return f"the GPU ({name})" if len(gpus) == 1 else f"{len(gpus)} GPUs ({name})"
