"""Commands whose environment changes folder, ends its process or hangs."""

from tests.support import processes
from tests.support.processes import config_flag, finished, tiny


def unruly(name, **kwargs):
    return {"id": f"tests.support.unruly_envs:{name}-v0", "kwargs": kwargs}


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
