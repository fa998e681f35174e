"""The devices and hosts that the learner trains on."""

import dataclasses
import json
import logging
import os
import threading
from typing import Any

import tensorflow as tf

from sluice_client.errors import ConfigError
from sluice_client.waiting import Wait, in_thread
from sluice_core.config.schema import Config

from .peers import Peers

_log = logging.getLogger("sluice")


@dataclasses.dataclass(frozen=True)
class Devices:
    strategy: Any
    peers: Peers | None = None  # The other learner processes.

    @property
    def count(self) -> int:
        return self.strategy.num_replicas_in_sync

    @property
    def is_chief(self) -> bool:
        return self.peers is None or self.peers.index == 0


def choose(config: Config, stop: threading.Event) -> Devices:
    """Call it before anything else runs in TensorFlow. Blocks until every host has joined."""
    one_only = config.agent is not None and not config.agent.can_use_several_devices
    gpus = _claim_gpus(config.learner.device, one_only=one_only)
    hosts, index = _cluster(os.environ.get("TF_CONFIG", ""))
    if hosts > 1:
        if one_only and config.agent is not None:
            raise ConfigError(f"A {config.agent.type} agent trains on one device. Unset TF_CONFIG.")
        wait = Wait(f"the other {hosts - 1} learners of TF_CONFIG", stop=stop, quiet_seconds=10.0,
                    timeout_seconds=config.connect_timeout_seconds)  # fmt: skip
        strategy = in_thread(tf.distribute.MultiWorkerMirroredStrategy, wait)
        devices = Devices(strategy, Peers(hosts, index))
    elif len(local := tf.config.list_logical_devices("GPU" if gpus else "CPU")) > 1:
        devices = Devices(tf.distribute.MirroredStrategy([device.name for device in local]))
    else:
        devices = Devices(tf.distribute.get_strategy())
    _check_batch(config, devices.count)
    where = "the CPU" if config.learner.device == "cpu" else "the CPU (TensorFlow sees no GPU)"
    if gpus:
        name = tf.config.experimental.get_device_details(gpus[0]).get("device_name")
        where = f"the GPU ({name})" if len(gpus) == 1 else f"{len(gpus)} GPUs ({name})"
    shared = f", with each batch split over {devices.count} devices" if devices.count > 1 else ""
    _log.info("Training on %s%s.", where, shared)
    return devices


def _claim_gpus(wanted: str, *, one_only: bool) -> list[Any]:
    gpus = [] if wanted == "cpu" else tf.config.list_physical_devices("GPU")
    if wanted == "gpu" and not gpus:
        raise ConfigError(
            f"learner.device is gpu, but {_what_is_missing()}. Or set learner.device to auto."
        )
    gpus = gpus[:1] if one_only else gpus
    tf.config.set_visible_devices(gpus, "GPU")
    for gpu in gpus:
        tf.config.experimental.set_memory_growth(gpu, True)
    # With it, the actors' probabilities would differ from the learner's in the fourth digit.
    tf.config.experimental.enable_tensor_float_32_execution(False)
    return gpus


def _what_is_missing() -> str:
    if (visible := os.environ.get("CUDA_VISIBLE_DEVICES")) in ("", "-1"):
        return f"CUDA_VISIBLE_DEVICES={visible!r} hides every GPU. Unset it"
    if not any(map(os.path.exists, ("/dev/nvidiactl", "/dev/dxg"))):
        return (
            "no NVIDIA driver is in reach (/dev/nvidiactl is missing). Install it or, in a "
            "container, ask for a GPU"
        )
    return (
        "TensorFlow cannot use the driver that is here. Install the CUDA libraries, with "
        "tensorflow[and-cuda]==2.15.1, and check CUDA_VISIBLE_DEVICES"
    )


def _cluster(text: str) -> tuple[int, int]:
    """How many learners there are, and this one's place among them, the chief's being 0."""
    try:
        if not (content := json.loads(text or "{}")):
            return 1, 0
        members = [
            (kind, index)
            for kind in ("chief", "worker")
            for index, _ in enumerate(content["cluster"].get(kind, ()))
        ]
        return len(members), members.index((content["task"]["type"], int(content["task"]["index"])))
    except (ValueError, KeyError, TypeError, AttributeError):
        raise ConfigError(
            'TF_CONFIG must name this learner in its cluster, as in {"cluster": {"worker": '
            '["a:2222", "b:2222"]}, "task": {"type": "worker", "index": 0}}. Fix it, or unset it.'
        ) from None


def _check_batch(config: Config, devices: int) -> None:
    agent = config.agent
    unit = devices * (1 if agent is None else agent.steps_per_example)
    if agent is not None and agent.batch_size % unit:
        raise ConfigError(
            f"agent.batch_size ({agent.batch_size}) cannot be split evenly over {devices} devices. "
            f"Make it a multiple of {unit}, or show fewer GPUs with CUDA_VISIBLE_DEVICES."
        )
