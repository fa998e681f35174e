"""Commands whose environment changes folder, ends its process or hangs."""

import signal

import pytest

from tests.support import processes
from tests.support.processes import config_flag, finished, sluice, tiny


def unruly(name, **kwargs):
    return {"id": f"tests.support.unruly_envs:{name}-v0", "kwargs": kwargs}


@pytest.mark.long
def test_a_run_stays_in_place_and_goes_on_although_its_simulator_calls_chdir_and_exit(tmp_path):
    elsewhere = tmp_path / "elsewhere"
    elsewhere.mkdir()
    (tmp_path / "tests").symlink_to(processes.ROOT / "tests")  # Is found only from this folder.
    env = unruly("Rude", folder=str(elsewhere), code=0, once=str(tmp_path / "once"))
    config = tiny("ppo", env=env, actors__silence_seconds=2, learner__max_steps=96)
    train = finished("train", config_flag(tmp_path, config), "--run_dir=run", cwd=tmp_path)
    assert "actor 0 was ended by a call of exit(0)" in train.succeeds().output
    assert processes.metrics(tmp_path / "run")[-1]["env_steps"] == 96
    assert list(elsewhere.iterdir()) == []


def test_ctrl_c_stops_a_command_whose_environment_hangs_in_its_constructor(tmp_path, run_dir):
    config = config_flag(tmp_path, tiny("ppo", env=unruly("Stuck", where="python")))
    with sluice("train", config, f"--run_dir={run_dir}") as train:
        train.says("stuck")
        train.popen.send_signal(signal.SIGINT)
        assert train.wait() == 130
    assert train.output == "stuck\n"
