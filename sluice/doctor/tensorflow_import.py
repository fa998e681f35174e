"""Checks that TensorFlow, Reverb and TF-Agents can be imported."""

import threading
from collections.abc import Iterator

from sluice_client.errors import WaitTimeout
from sluice_client.waiting import Wait
from sluice_core import cuda_kernels

from . import gpu, gpu_operation, probe
from .finding import Finding

_IMPORT_SECONDS = 180.0
_QUIET_SECONDS = 20.0  # The wait is logged once it has lasted this long.
_PROBE = """
import json, reverb, tensorflow as tf, tf_agents
details = map(tf.config.experimental.get_device_details, tf.config.list_physical_devices("GPU"))
built_for = tf.sysconfig.get_build_info().get("cuda_compute_capabilities", [])
print(json.dumps([list(details), built_for]))
"""


def examine(device: str, stop: threading.Event) -> Iterator[Finding]:
    """Yields whether the libraries import and, if they do, whether TensorFlow can use a GPU.

    It blocks until each check has ended, has run out of time, or `stop` is set.

    Args:
        device: The config's `learner.device`, which decides whether a GPU is needed.
        stop: Is set when the user asks the command to stop.
    """
    try:
        gpus = _import_and_list_gpus(stop)
    except probe.ProbeFailed as error:
        yield _fault(f"Importing it failed with {error}")
        return
    except WaitTimeout as error:
        yield _fault(str(error))
        return
    yield Finding("tensorflow", "ok", "TensorFlow, Reverb and TF-Agents import.")
    if gpus and device != "cpu":
        yield gpu_operation.examine(gpus, stop)
    else:
        yield gpu.examine(device, [found.name for found in gpus])


def _fault(detail: str) -> Finding:
    fix = "Correct the pins and PYTHONPATH, or install in a new environment."
    return Finding("tensorflow", "fault", detail, fix)


def _import_and_list_gpus(stop: threading.Event) -> list[gpu_operation.Gpu]:
    wait = Wait(
        "TensorFlow to import",
        timeout_seconds=_IMPORT_SECONDS,
        stop=stop,
        quiet_seconds=_QUIET_SECONDS,
    )
    all_details, built_for = probe.run(_PROBE, wait)
    return [
        gpu_operation.Gpu(
            device=f"/GPU:{index}",
            name=details.get("device_name", "GPU"),
            is_too_new=cuda_kernels.must_be_compiled(details.get("compute_capability"), built_for),
        )
        for index, details in enumerate(all_details)
    ]
