"""Checks that the GPUs that TensorFlow sees can compute, by running an operation on each."""

import threading
from collections.abc import Sequence
from typing import NamedTuple

from sluice_client.errors import WaitTimeout
from sluice_client.waiting import Wait
from sluice_core import cuda_kernels

from . import probe
from .finding import Finding

_DEADLINE_SECONDS = 600.0
_QUIET_SECONDS = 15.0  # The wait is logged once it has lasted this long.
# The product is cuBLAS's work, and the sum is that of a kernel of TensorFlow's own. Without soft
# placement, TensorFlow cannot fall back to the CPU.
_PROBE = """
import sys, tensorflow as tf
tf.config.set_soft_device_placement(False)
for gpu in tf.config.list_physical_devices("GPU"):
    tf.config.experimental.set_memory_growth(gpu, True)
for device in sys.argv[1:]:
    with tf.device(device):
        matrix = tf.constant([[1.0, 2.0], [3.0, 4.0]])
        total = float(tf.reduce_sum(matrix @ matrix))
    if total != 54:
        sys.exit(f"{device} gave {total} in place of 54.")
print("null")
"""


class Gpu(NamedTuple):
    """A GPU that TensorFlow sees.

    Attributes:
        device: TensorFlow's name for it, such as "/GPU:0".
        name: Its model.
        is_too_new: Whether the driver must compile TensorFlow's kernels for it.
    """

    device: str
    name: str
    is_too_new: bool


def examine(gpus: Sequence[Gpu], stop: threading.Event) -> Finding:
    """Reports whether a small product of matrices comes out right on each of the GPUs.

    It blocks until that has ended, has run out of time, or `stop` is set.
    """
    names = ", ".join(gpu.name for gpu in gpus)
    is_too_new = any(gpu.is_too_new for gpu in gpus)
    awaited = f"an operation on {names}"
    if is_too_new:
        awaited = f"the driver to compile TensorFlow's kernels for {names}"
    wait = Wait(awaited, timeout_seconds=_DEADLINE_SECONDS, stop=stop, quiet_seconds=_QUIET_SECONDS)
    cuda_kernels.keep_compiled()
    try:
        probe.run(_PROBE, wait, *(gpu.device for gpu in gpus))
    except probe.ProbeFailed as error:
        return _fault(f"An operation on {names} failed with {error}")
    except WaitTimeout as error:
        if not is_too_new:
            return _fault(str(error))
        fix = "Allow the learner half an hour for its first start. It keeps the kernels."
        return Finding("gpu", "warning", str(error), fix)
    detail = f"TensorFlow ran an operation on {names}."
    if not is_too_new:
        return Finding("gpu", "ok", detail)
    return Finding(
        "gpu",
        "warning",
        f"{detail} It has no kernels for so new a GPU, so a run's first start waits while the "
        "driver compiles them.",
        "To compile them once for all runs, set CUDA_CACHE_PATH to a folder that lasts.",
    )


def _fault(detail: str) -> Finding:
    fix = "See whether nvidia-smi shows an error or a full GPU. Or set learner.device to cpu."
    return Finding("gpu", "fault", detail, fix)
