"""Tells TensorFlow which of this machine's GPUs to use, or explains why it sees none."""

import contextlib
import logging
import os

import tensorflow as tf

from sluice_client.errors import ConfigError
from sluice_core import cuda_kernels, install_advice

_log = logging.getLogger("sluice")

_DRIVER_FILES = ("/dev/nvidiactl", "/dev/dxg")  # On Linux itself, and under WSL.


def claim_gpus(device: str, *, at_most_one: bool) -> list[tf.config.PhysicalDevice]:
    """Makes the GPUs that `learner.device` asks for the only visible ones, and returns them.

    It warns if the driver must first compile TensorFlow's kernels for one of them.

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
    _prepare_for_compilation(gpus)
    return gpus


def _prepare_for_compilation(gpus: list[tf.config.PhysicalDevice]) -> None:
    """Makes the cache's folder and warns of the wait, if TensorFlow lacks a GPU's kernels.

    TensorFlow warns of this too, but at a level that Sluice hides.
    """
    built_for = tf.sysconfig.get_build_info().get("cuda_compute_capabilities", ())
    for gpu in gpus:
        details = tf.config.experimental.get_device_details(gpu)
        if cuda_kernels.must_be_compiled(details.get("compute_capability"), built_for):
            _log.warning(
                "The GPU (%s) is newer than TensorFlow's kernels, so its driver compiles them. "
                "Until it has, which can take half an hour, the learner may seem stuck. %s",
                details.get("device_name"),
                _prepare_cache(),
            )
            return


def _prepare_cache() -> str:
    """Makes the folder of the driver's cache, and returns a sentence on whether it will serve."""
    folder = cuda_kernels.cache_folder()
    if folder is None:
        return "CUDA_CACHE_DISABLE is set, so every start waits for that."
    with contextlib.suppress(OSError):
        folder.mkdir(parents=True, exist_ok=True)
    if not folder.is_dir() or not os.access(folder, os.W_OK):
        return f"{folder} cannot be written. Set CUDA_CACHE_PATH, or every start waits for that."
    return f"They are kept in {folder} for later starts."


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
        "TensorFlow cannot use the driver that is here. Install the CUDA libraries with "
        f"`{install_advice.for_cuda()}`, and if that does not help, run `sluice doctor`"
    )
