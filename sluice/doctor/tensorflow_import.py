"""Checks that TensorFlow, Reverb and TF-Agents can be imported."""

import json
import subprocess
import sys
import threading
from collections.abc import Iterator

from sluice_client.errors import SluiceError
from sluice_client.waiting import Wait

from . import gpu
from .finding import Finding

_IMPORT_SECONDS = 180.0
_QUIET_SECONDS = 20.0  # The wait is logged once it has lasted this long.
_STOP_CHECK_SECONDS = 0.2
_PROBE = """
import json, reverb, tensorflow as tf, tf_agents
details = map(tf.config.experimental.get_device_details, tf.config.list_physical_devices("GPU"))
print(json.dumps([found.get("device_name", "GPU") for found in details]))
"""


def examine(device: str, stop: threading.Event) -> Iterator[Finding]:
    """Yields whether the libraries import and, if they do, whether TensorFlow sees a GPU.

    It blocks until the import has ended, has run out of time, or `stop` is set.

    Args:
        device: The config's `learner.device`, which decides whether a GPU is needed.
        stop: Is set when the user asks the command to stop.
    """
    try:
        gpu_names = _import_and_list_gpus(stop)
    except SluiceError as error:
        yield Finding(
            "tensorflow",
            "fault",
            str(error),
            "Correct the pins and PYTHONPATH, or install in a new environment.",
        )
        return
    yield Finding("tensorflow", "ok", "TensorFlow, Reverb and TF-Agents import.")
    yield gpu.examine(device, gpu_names)


def _import_and_list_gpus(stop: threading.Event) -> list[str]:
    """Does so in another process, because a broken TensorFlow can abort the one that imports it."""
    wait = Wait(
        "TensorFlow to import",
        timeout_seconds=_IMPORT_SECONDS,
        stop=stop,
        quiet_seconds=_QUIET_SECONDS,
    )
    with subprocess.Popen(
        [sys.executable, "-P", "-c", _PROBE],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        errors="replace",
    ) as probe:
        try:
            output, errors = _await_output(probe, wait)
        finally:
            probe.kill()
    if probe.returncode != 0:
        last_line = errors.strip().rpartition("\n")[2]
        raise SluiceError(f"Importing it failed with exit code {probe.returncode}: {last_line}")
    return json.loads(output.splitlines()[-1])


def _await_output(process: subprocess.Popen[str], wait: Wait) -> tuple[str, str]:
    while True:
        try:
            return process.communicate(timeout=_STOP_CHECK_SECONDS)
        except subprocess.TimeoutExpired:
            wait.check()
