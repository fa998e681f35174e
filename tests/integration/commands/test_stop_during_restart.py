"""A stop that comes while `sluice train` is restarting its server."""

import os
import signal

from tests.support import processes
from tests.support.processes import config_flag, report, sluice, tiny


def test_ctrl_c_waits_for_a_killed_server_and_the_actors_steps_are_saved(tmp_path, run_dir):
    log = tmp_path / "log"
    log.mkdir()
    config = tiny(
        "sac",
        env__kwargs={"log": str(log), "delay": 0.002},
        replay__warmup_steps=50_000,
        learner__max_steps=10**8,
    )
    with sluice("train", config_flag(tmp_path, config), f"--run_dir={run_dir}") as train:
        processes.await_steps(train.address(), 300)
        train.role("replay_server")[0].kill()
        train.says("Restarting it")
        os.killpg(train.pid, signal.SIGINT)
        # The new server gets a Ctrl-C too, before any actor has found it.
        processes.until(lambda: train.role("replay_server"), "the new server")
        os.killpg(train.pid, signal.SIGINT)
        assert train.wait() == 130
    steps_taken = sum(map(len, processes.logged_steps(log).values()))
    assert report("inspect", f"--run_dir={run_dir}")["replay"]["steps"] == steps_taken
