import json
import shlex
import subprocess
import sys

import numpy as np
import pytest
import tensorflow as tf

from learner.updates.devices import Devices
from tests.support import campaign, processes
from tests.support.one_round import one_round
from tests.support.processes import Process, config_flag, finished, tiny

ONE = Devices(tf.distribute.get_strategy())
PROGRAM = sys.executable, "-m", "tests.support.one_round"


@pytest.fixture(scope="module")
def on_one_device():
    return one_round(ONE)


def assert_same(path, expected):
    """Checks the results that `one_round` saved from two devices against those from one."""
    found = dict(np.load(path))
    assert found.pop("devices") == 2 and len(found) > 50
    for name, value in found.items():
        assert value == pytest.approx(np.array(expected[name]), rel=1e-3, abs=5e-7), name
    assert all(
        np.abs(found[name]).max() > 1e-4 for name in ("ppo/critic/1/kernel", "dqn/q/1/kernel")
    )


def together(*commands, exit_code=0):
    """Runs them side by side in a network of their own, as tf.distribute listens everywhere."""
    if subprocess.run([*campaign.UNSHARE, "ip", "-V"], capture_output=True).returncode:
        pytest.skip("needs `ip`, and permission to make namespaces")
    lines = [f"{shlex.join(map(str, command))} & pids+=($!)" for command in commands]
    script = ["ip link set lo up", *lines, 'for p in "${pids[@]}"; do wait $p || exit; done']
    with Process(*campaign.UNSHARE, "bash", "-c", "\n".join(script)) as process:
        assert process.wait() == exit_code
    return process


def as_worker(index):
    """The start of a command line that makes its program one of two learners."""
    cluster = {"worker": ["127.0.0.1:2222", "127.0.0.1:2223"]}
    return "env", "TF_CONFIG=" + json.dumps(
        {"cluster": cluster, "task": {"type": "worker", "index": index}}
    )


def test_two_logical_devices_make_the_same_update_as_one(tmp_path, on_one_device):
    with Process(*PROGRAM, tmp_path / "two.npz", 2) as process:
        process.succeeds()
    assert_same(tmp_path / "two.npz", on_one_device)


@pytest.mark.long
def test_two_learner_processes_make_the_same_update_as_one_device(tmp_path, on_one_device):
    together(*((*as_worker(i), *PROGRAM, tmp_path / f"{i}.npz", 1) for i in range(2)))
    for index in range(2):
        assert_same(tmp_path / f"{index}.npz", on_one_device)


@pytest.mark.long
def test_of_two_learners_only_the_chief_reads_publishes_and_saves(tmp_path):
    flag = config_flag(tmp_path, tiny("ppo", env={"id": "Pendulum-v1"}))
    client = flag, "--server_address=127.0.0.1:8008"
    learner = processes.SLUICE, "learner", *client
    output = together(
        (*as_worker(0), *learner, f"--run_dir={tmp_path / '0'}"),
        (*as_worker(1), *learner, f"--run_dir={tmp_path / '1'}"),
        (processes.SLUICE, "server", flag),
        (processes.SLUICE, "actors", *client),
    ).output
    lines = processes.metrics(tmp_path / "0")
    assert output.count("split over 2 devices") == 2 and not (tmp_path / "1").exists()
    assert lines[-1]["env_steps"] == 400 and max(m["first_ratio_error"] for m in lines) < 1e-4


@pytest.mark.long
def test_a_learner_with_another_config_is_refused_and_the_chief_says_that_it_has_gone(tmp_path):
    flag = config_flag(tmp_path, tiny("sac", learner__max_steps=10**8))
    learner = processes.SLUICE, "learner", flag, "--server_address=127.0.0.1:8008"
    learner += (f"--run_dir={tmp_path / 'run'}",)
    output = together(
        (*as_worker(0), *learner),
        (*as_worker(1), *learner, "--set=agent.tau=0.5"),
        (processes.SLUICE, "server", flag),
        (processes.SLUICE, "actors", flag, "--server_address=127.0.0.1:8008"),
        exit_code=1,
    ).output
    assert "agent.tau is 0.5 here" in output and "Another learner of TF_CONFIG has gone" in output
    assert "Saved step" in output


def test_mixed_precision_makes_nearly_the_same_update(on_one_device):
    mixed = one_round(ONE, ["sac"], mixed_precision=True)
    for name in ("sac/critic_1/0/kernel", "sac/encoder/observation/camera/0/kernel"):
        ours = mixed[name].ravel()
        exact = on_one_device[name].ravel()
        assert np.corrcoef(ours, exact)[0, 1] > 0.98 and not np.allclose(ours, exact, 1e-4, 0)


@pytest.mark.parametrize(
    ("env", "flag", "message"),
    [
        ({"CUDA_VISIBLE_DEVICES": ""}, "--set=learner.device=gpu", "hides every GPU"),
        ({"TF_CONFIG": '{"cluster": {}}'}, "--seed=0", "TF_CONFIG must name this learner"),
    ],
)
def test_devices_that_are_not_there_are_refused(run_dir, port, env, flag, message):
    flags = "--config=ppo_cartpole", f"--server_address=127.0.0.1:{port}", f"--run_dir={run_dir}"
    learner = finished("learner", *flags, flag, env=env)
    assert learner.wait() == 2 and message in learner.output
