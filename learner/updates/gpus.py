"""Tells TensorFlow which of this machine's GPUs to use, or explains why it sees none."""

import os

import tensorflow as tf

from sluice_client.errors import ConfigError

_DRIVER_FILES = ("/dev/nvidiactl", "/dev/dxg")  # On Linux itself, and under WSL.


def claim_gpus(device: str, *, at_most_one: bool) -> list[tf.config.PhysicalDevice]:
    """Makes the GPUs that `learner.device` asks for the only visible ones, and returns them.

    Raises:
        ConfigError: If `device` is "gpu" and TensorFlow sees none.
    """
    gpus = [] if device == "cpu" else tf.config.list_physical_devices("GPU")
    if device == "gpu" and not gpus:
        raise ConfigError(
            f"learner.device is gpu, but {_why_no_gpu()}. Or set learner.device to auto."
        )
    if at_most_one:
        gpus = gpus[:1]
    tf.config.set_visible_devices(gpus, "GPU")
    for gpu in gpus:
        tf.config.experimental.set_memory_growth(gpu, True)
    # With TensorFloat-32, the actors' probabilities would differ from the learner's in the
    # fourth digit.
    tf.config.experimental.enable_tensor_float_32_execution(False)
    return gpus


def _why_no_gpu() -> str:
    """The likeliest cause and its cure, as part of a sentence."""
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    if visible in ("", "-1"):
        return f"CUDA_VISIBLE_DEVICES={visible!r} hides every GPU. Unset it"
    if not any(os.path.exists(path) for path in _DRIVER_FILES):
        return (
            "no NVIDIA driver is in reach (/dev/nvidiactl is missing). Install it or, in a "
            "container, ask for a GPU"
        )
    return (
        "TensorFlow cannot use the driver that is here. Install the CUDA libraries, with "
        "tensorflow[and-cuda]==2.15.1, and check CUDA_VISIBLE_DEVICES"
    )
