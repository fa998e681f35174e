"""`sluice doctor`'s checks of this machine and what is installed on it."""

import ctypes
import importlib.metadata
import json
import os
import platform
import re
import shlex
import subprocess
import sys
import threading
from collections.abc import Iterator
from pathlib import Path

from packaging.requirements import Requirement

from replay_server.store import memory as planner
from sluice_client.errors import ConfigError, SluiceError
from sluice_client.waiting import Wait
from sluice_core.config.to_replay_spec import buffer_spec
from sluice_core.envs.task import Task

from .finding import Finding

_IMPORT_SECONDS = 180.0
_LEAST_BYTES = 2e9
_LEAST_DRIVER_CUDA = 12000
_PROBE = """
import json, reverb, tensorflow as tf, tf_agents
details = map(tf.config.experimental.get_device_details, tf.config.list_physical_devices("GPU"))
print(json.dumps([found.get("device_name", "GPU") for found in details]))
"""


def system() -> Finding:
    found = f"Linux {platform.release()} on x86_64, Python {platform.python_version()}"
    if sys.version_info[:2] != (3, 11):
        return Finding("platform", "fault", f"{found}.", "Use Python 3.11, as Reverb needs.")
    if "avx" not in Path("/proc/cpuinfo").read_text().split():
        return Finding(
            "platform",
            "fault",
            f"{found}, on a CPU without AVX.",
            "TensorFlow needs AVX. In a virtual machine, pass the host's CPU through.",
        )
    if tuple(map(int, re.findall(r"\d+", platform.release())[:2])) < (5, 7):
        return Finding("platform", "warning", f"{found}, which may not keep a server on loopback.",
                       "Use Linux 5.7 or later, or --listen=all on a trusted network.")  # fmt: skip
    return Finding("platform", "ok", f"{found}.")


def _unmet(distribution: str, extra: str = "") -> dict[str, str]:
    """What is installed in place of each requirement that is not met."""
    unmet = {}
    for wanted in map(Requirement, importlib.metadata.requires(distribution) or ()):
        if wanted.marker.evaluate({"extra": extra}) if wanted.marker else not extra:
            pin = f"{wanted.name}{wanted.specifier}"
            try:
                version = importlib.metadata.version(wanted.name)
            except importlib.metadata.PackageNotFoundError:
                unmet[pin] = f"{wanted.name} is missing"
                continue
            if not wanted.specifier.contains(version, prereleases=True):
                unmet[pin] = f"{wanted.name} is {version}"
    return unmet


def pins() -> Finding:
    try:
        # TF-Agents' pin of typing-extensions is the one that other packages most often break.
        unmet = _unmet("tf-agents") | _unmet("sluice-rl")
    except importlib.metadata.PackageNotFoundError as error:
        return Finding("pins", "fault", f"{error.name} is not installed.",
                       "Install Sluice with pip, or run scripts/setup.")  # fmt: skip
    if unmet:
        fix = f"pip install {shlex.join(unmet)}"
        return Finding("pins", "fault", f"{', '.join(unmet.values())}.", fix)
    return Finding("pins", "ok", "Every dependency has a version that Sluice asks for.")


def tensorflow(device: str, stop: threading.Event) -> Iterator[Finding]:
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
    if _unmet("tensorflow", "and-cuda"):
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


def memory(task: Task | None) -> Finding:
    limit, holder = planner.limit_bytes()
    detail = f"{holder.capitalize()} {limit / 1e9:.1f} GB."
    needed = 0.0
    if task is not None:
        try:
            needed = planner.estimate_bytes(
                buffer_spec(task.config), planner.plan_blocks(buffer_spec(task.config), task.layout)
            )
        except ConfigError as error:
            return Finding(
                "memory",
                "fault",
                str(error),
                "Change that key, or run the server where there is more memory.",
            )
        detail += f" A full server needs an estimated {needed / 1e9:.1f} GB."
    if limit < needed + _LEAST_BYTES:
        return Finding("memory", "warning", detail,
                       "Allow 2 GB more than the server needs to run every role here.")  # fmt: skip
    return Finding("memory", "ok", detail)
