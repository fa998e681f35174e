"""Checks TensorFlow."""

import ctypes
import importlib.metadata
import json
import os
import subprocess
import sys
import threading
from collections.abc import Iterator

from sluice_client.errors import SluiceError
from sluice_client.waiting import Wait

from .dependencies import unmet_requirements
from .finding import Finding

_IMPORT_SECONDS = 180.0
_LEAST_DRIVER_CUDA = 12000
_PROBE = """
import json, reverb, tensorflow as tf, tf_agents
details = map(tf.config.experimental.get_device_details, tf.config.list_physical_devices("GPU"))
print(json.dumps([found.get("device_name", "GPU") for found in details]))
"""


def examine(device: str, stop: threading.Event) -> Iterator[Finding]:
    try:
        gpus = _probe(stop)
    except SluiceError as error:
        yield Finding(
            "tensorflow",
            "fault",
            str(error),
            "Correct the pins and PYTHONPATH, or install in a new environment.",
        )
        return
    yield Finding("tensorflow", "ok", "TensorFlow, Reverb and TF-Agents import.")
    yield _gpu(device, gpus)


def _probe(stop: threading.Event) -> list[str]:
    """The GPUs' names. It runs in another process, because a broken TensorFlow can abort."""
    wait = Wait("TensorFlow to import", timeout_seconds=_IMPORT_SECONDS, stop=stop,
                quiet_seconds=20.0)  # fmt: skip
    with subprocess.Popen(
        [sys.executable, "-P", "-c", _PROBE], stdin=subprocess.DEVNULL, stdout=subprocess.PIPE,
        stderr=subprocess.PIPE, text=True, errors="replace",
    ) as probe:  # fmt: skip
        try:
            while True:
                try:
                    output, errors = probe.communicate(timeout=0.2)
                    break
                except subprocess.TimeoutExpired:
                    wait.check()
        finally:
            probe.kill()
    if probe.returncode != 0:
        last = errors.strip().rpartition("\n")[2]
        raise SluiceError(f"Importing it failed with exit code {probe.returncode}: {last}")
    return json.loads(output.splitlines()[-1])


def _driver_cuda_version() -> int | None:
    version = ctypes.c_int()
    try:
        ctypes.CDLL("libcuda.so.1").cuDriverGetVersion(ctypes.byref(version))
    except OSError:
        return None
    return version.value


def _gpu(device: str, gpus: list[str]) -> Finding:
    if gpus:
        return Finding("gpu", "ok", f"TensorFlow sees {', '.join(gpus)}.")
    driver = _driver_cuda_version()
    if device == "cpu" or (
        device == "auto" and driver is None and not os.path.exists("/dev/nvidiactl")
    ):
        return Finding("gpu", "ok", "TensorFlow sees no GPU, so the learner will use the CPU.")
    fixes = {}
    if driver is None:
        fixes["there is no NVIDIA driver"] = (
            "Install driver 525 or later, and start a container with --gpus=all."
        )
    elif driver < _LEAST_DRIVER_CUDA:
        fixes["the driver is older than CUDA 12"] = "Install driver 525 or later."
    if unmet_requirements("tensorflow", "and-cuda"):
        pin = f"tensorflow[and-cuda]=={importlib.metadata.version('tensorflow')}"
        fixes["its CUDA libraries are not installed"] = f"Run pip install '{pin}'."
    if (visible := os.environ.get("CUDA_VISIBLE_DEVICES")) is not None:
        fixes[f"CUDA_VISIBLE_DEVICES is {visible!r}"] = "Unset it, or name a GPU in it."
    fixes = fixes or {"the driver offers none": "See what nvidia-smi says."}
    return Finding(
        "gpu",
        "fault" if device == "gpu" else "warning",
        f"TensorFlow sees no GPU: {', and '.join(fixes)}.",
        " ".join([*fixes.values(), "Or set learner.device to cpu."]),
    )
