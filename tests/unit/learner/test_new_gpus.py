"""A learner on a GPU that is newer than TensorFlow's kernels says so, and has them kept."""

import os
import types
from unittest import mock

import pytest
import tensorflow as tf

from learner import command
from learner.updates.gpus import claim_gpus
from sluice_core.processes.flags import Flags

H100 = (9, 0)


class DevicesChosen(Exception):
    """Ends the learner before it connects to a server."""


@pytest.fixture
def start_learner(run_dir, port, monkeypatch, caplog):
    """A function that runs a learner until it has claimed a mock GPU.

    It returns the learner's warnings, and the variables that the driver would have read.
    """

    def choose_devices(config, tf_config, stop):
        claim_gpus(config.learner.device, at_most_one=False)
        raise DevicesChosen

    def start(capability, **variables):
        seen_by_driver = {}

        def list_gpus(kind):
            seen_by_driver.update(os.environ)
            return ["a GPU"]

        config = mock.Mock(list_physical_devices=list_gpus)
        details = {"device_name": "Model X", "compute_capability": capability}
        config.experimental.get_device_details.return_value = details
        flags = Flags()
        command.COMMAND.define(flags)
        arguments = ["--config=ppo_cartpole", f"--server_address=127.0.0.1:{port}"]
        flags.parse("learner", [*arguments, f"--run_dir={run_dir}"])
        with (
            mock.patch.object(tf, "config", config),
            mock.patch.dict(os.environ, variables, clear=True),
            pytest.raises(DevicesChosen),
        ):
            command.COMMAND.run(flags, types.SimpleNamespace(supervised=True))
        return caplog.text, seen_by_driver

    monkeypatch.setattr(command, "_choose_devices", choose_devices)
    monkeypatch.setattr(command, "_import_run", lambda: None)
    return start


def test_an_h100_is_warned_of_and_its_kernels_are_kept_in_the_run_folder(start_learner, run_dir):
    warnings, variables = start_learner(H100)
    cache = run_dir / "cuda_cache"
    assert "(Model X) is newer than TensorFlow's kernels" in warnings
    assert f"kept in {cache}" in warnings and cache.is_dir()
    assert variables["CUDA_CACHE_PATH"] == str(cache)
    assert variables["CUDA_CACHE_MAXSIZE"] == "4294967296"


@pytest.mark.parametrize("capability", [(7, 5), (8, 0), (8, 9), None])
def test_a_gpu_that_tensorflow_has_kernels_for_gets_no_warning(start_learner, capability):
    warnings, _ = start_learner(capability)
    assert "newer" not in warnings


def test_the_users_own_cache_is_used(start_learner, run_dir, tmp_path):
    shared = str(tmp_path / "shared")
    warnings, variables = start_learner(H100, CUDA_CACHE_PATH=shared)
    assert variables["CUDA_CACHE_PATH"] == shared and f"kept in {shared}" in warnings
    assert not (run_dir / "cuda_cache").exists()


@pytest.mark.parametrize(
    "variables", [{"CUDA_CACHE_DISABLE": "1"}, {"CUDA_CACHE_PATH": "/dev/null/cache"}]
)
def test_a_cache_that_cannot_serve_is_not_promised(start_learner, variables):
    warnings, _ = start_learner(H100, **variables)
    assert "every start waits" in warnings and "kept in" not in warnings
