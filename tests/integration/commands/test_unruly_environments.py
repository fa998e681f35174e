"""Commands whose environment changes folder, ends its process or hangs."""

from tests.support import processes
from tests.support.processes import config_flag, finished, tiny


def unruly(name, **kwargs):
    return {"id": f"tests.support.unruly_envs:{name}-v0", "kwargs": kwargs}


def test_a_run_stays_where_its_flags_said_although_the_environment_changes_folder(tmp_path):
    elsewhere = tmp_path / "elsewhere"
    elsewhere.mkdir()
    (tmp_path / "tests").symlink_to(processes.ROOT / "tests")  # Is found only from this folder.
    config = tiny("ppo", env=unruly("Wandering", folder=str(elsewhere)), learner__max_steps=96)
    finished("train", config_flag(tmp_path, config), "--run_dir=run", cwd=tmp_path).succeeds()
    assert processes.metrics(tmp_path / "run")[-1]["env_steps"] == 96
    assert list(elsewhere.iterdir()) == []
