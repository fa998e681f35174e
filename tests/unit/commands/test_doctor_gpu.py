"""What `sluice doctor` makes of the GPUs that TensorFlow lists."""

import json
import os
import threading
from unittest import mock

import pytest

from sluice.doctor import gpu_operation, tensorflow_import

BUILT_FOR = ["sm_50", "sm_60", "sm_70", "sm_75", "compute_80"]
A100 = {"device_name": "A100", "compute_capability": [8, 0]}
H100 = {"device_name": "H100", "compute_capability": [9, 0]}
SUCCEEDS = "print('null')"
ABORTS = "import sys; sys.exit('no kernel image is available')"
HANGS = "import time; time.sleep(60)"


@pytest.fixture(autouse=True)
def _restore_variables():
    with mock.patch.dict(os.environ):
        yield


@pytest.mark.parametrize(
    ("device", "gpu", "operation", "status", "detail"),
    [
        ("auto", A100, SUCCEEDS, "ok", "ran an operation on A100"),
        ("auto", H100, SUCCEEDS, "warning", "no kernels for so new a GPU"),
        ("auto", A100, ABORTS, "fault", "no kernel image is available"),
        ("gpu", A100, HANGS, "fault", "an operation on A100"),
        ("gpu", H100, HANGS, "warning", "compile TensorFlow's kernels for H100"),
        ("cpu", A100, ABORTS, "ok", "sees A100"),
    ],
)
def test_a_listed_gpu_is_judged_by_an_operation_on_it(
    monkeypatch, device, gpu, operation, status, detail
):
    listing = json.dumps([[gpu], BUILT_FOR])
    monkeypatch.setattr(tensorflow_import, "_PROBE", f"print({listing!r})")
    monkeypatch.setattr(gpu_operation, "_PROBE", operation)
    if operation == HANGS:
        monkeypatch.setattr(gpu_operation, "_DEADLINE_SECONDS", 0.01)
    _, finding = tensorflow_import.examine(device, threading.Event())
    assert finding.status == status and detail in finding.detail


def test_the_operation_passes_a_device_that_works_and_does_not_fall_back_from_one_that_does_not():
    devices = [gpu_operation.Gpu(name, name, is_too_new=False) for name in ("/CPU:0", "/GPU:99")]
    finding = gpu_operation.examine(devices, threading.Event())
    _, _, error = finding.detail.partition("failed with")
    assert finding.status == "fault" and "GPU:99" in error
