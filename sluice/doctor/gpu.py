"""Checks that the learner will get the GPU that its config asks for, and says why if not."""

import ctypes
import os

from sluice_core import install_advice

from .dependencies import unmet_requirements
from .finding import Finding

_OLDEST_DRIVER_CUDA = 12000  # CUDA 12.0, as the driver numbers it.


def examine(device: str, gpu_names: list[str]) -> Finding:
    """Reports the GPUs that TensorFlow sees or, if one is expected, all reasons why it sees none.

    Args:
        device: The config's `learner.device`. No GPU is a fault for "gpu". For "auto" it is a
            warning, and only if the machine seems to have one.
        gpu_names: The GPUs that TensorFlow sees.
    """
    if gpu_names:
        return Finding("gpu", "ok", f"TensorFlow sees {', '.join(gpu_names)}.")
    driver_version = _driver_cuda_version()
    seems_to_have_gpu = driver_version is not None or os.path.exists("/dev/nvidiactl")
    if device == "cpu" or (device == "auto" and not seems_to_have_gpu):
        return Finding("gpu", "ok", "TensorFlow sees no GPU, so the learner will use the CPU.")
    fixes = _fixes_by_cause(driver_version)
    return Finding(
        "gpu",
        "fault" if device == "gpu" else "warning",
        f"TensorFlow sees no GPU: {', and '.join(fixes)}.",
        " ".join([*fixes.values(), "Or set learner.device to cpu."]),
    )


def _driver_cuda_version() -> int | None:
    """The newest CUDA that the NVIDIA driver supports, or None if there is no driver."""
    version = ctypes.c_int()
    try:
        ctypes.CDLL("libcuda.so.1").cuDriverGetVersion(ctypes.byref(version))
    except OSError:
        return None
    return version.value


def _fixes_by_cause(driver_version: int | None) -> dict[str, str]:
    fixes = {}
    if driver_version is None:
        fixes["there is no NVIDIA driver"] = (
            "Install driver 525 or later, and start a container with --gpus=all."
        )
    elif driver_version < _OLDEST_DRIVER_CUDA:
        fixes["the driver is older than CUDA 12"] = "Install driver 525 or later."
    if unmet_requirements("tensorflow", "and-cuda"):
        fixes["its CUDA libraries are not installed"] = f"Run `{install_advice.for_cuda()}`."
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    if visible is not None:
        fixes[f"CUDA_VISIBLE_DEVICES is {visible!r}"] = "Unset it, or name a GPU in it."
    return fixes or {"the driver offers none": "See what nvidia-smi says."}
