"""The three roles, started by hand."""

import contextlib
import json
import time

import pytest

from sluice import ReplayServer
from tests.support import processes
from tests.support.processes import config_flag, finished, report, role, tiny


def test_roles_start_in_any_order_find_each_other_again_and_all_exit(tmp_path, port):
    config = tiny("sac", env__kwargs={"delay": 0.005}, learner__max_steps=2000)
    config = config_flag(tmp_path, config)
    address = f"127.0.0.1:{port}"
    client = config, f"--server_address={address}"
    serving = config, f"--run_dir={tmp_path / 'server'}", f"--port={port}"
    with contextlib.ExitStack() as stack:
        start = stack.enter_context
        actors = start(role("actors", *client, "--num_actors=2", "--flush_interval=1e6"))
        watcher = start(role("actors", *client, "--inference_only"))
        learner = start(role("learner", *client, f"--run_dir={tmp_path / 'learner'}"))
        actors.says(f"Waiting for the replay server at {address}")
        server = start(role("replay_server", *serving))
        processes.await_steps(address, 200)
        status = report("status", f"--server_address={address}")
        server.kill_all()
        server = start(role("replay_server", *serving))
        for process in (learner, actors, watcher, server):
            assert not process.succeeds().group()
    assert status["tables"]["training_table"]["steps"] >= 200 and len(status["actors"]) == 2
    assert json.loads(watcher.stdout.splitlines()[0]) == {"return": 3, "steps": 3}
    steps = processes.journaled_steps(tmp_path / "server")
    assert len(steps) == len(set(steps)) == 2000
    assert len({stream for stream, _ in steps}) == 4  # None is the inference actor's.


@pytest.mark.long
def test_a_second_learner_is_refused_and_actors_outlive_a_finished_one(tmp_path, run_dir):
    config = tiny("ppo", learner__max_steps=96)
    with ReplayServer(config) as server:
        client = config_flag(tmp_path, config), f"--server_address={server.address}"
        with role("learner", *client, f"--run_dir={run_dir}") as learner:
            processes.until(lambda: (run_dir / "checkpoints").exists(), "the learner")
            processes.until(lambda: processes.states(server.address)[1], "its state")
            second = finished("learner", *client, f"--run_dir={tmp_path / 'other'}")
            assert second.wait() == 2 and "Another learner" in second.output
            finished("actors", *client).succeeds()
            learner.succeeds()
        with role("actors", *client) as actors:  # Before the learner that continues the run.
            finished("learner", *client, f"--run_dir={run_dir}", "--max_steps=200").succeeds()
            actors.succeeds()


@pytest.mark.parametrize("package", ["actors", "learner"])
def test_a_closed_port_is_reported_within_seconds_and_given_up_on(run_dir, port, package):
    flags = ["--config=ppo_cartpole", f"--server_address=127.0.0.1:{port}", "--connect_timeout=4"]
    flags.append(f"--run_dir={run_dir}" if package == "learner" else "--num_actors=2")
    process = finished(package, *flags)
    assert process.wait() == 3
    assert f"Waiting for the replay server at 127.0.0.1:{port} (3 s" in process.output
    assert f"Gave up waiting for the replay server at 127.0.0.1:{port} after 4 s" in process.output
    assert "Restarting" not in process.output


def test_an_actor_gives_up_on_a_server_that_dies_while_it_collects(tmp_path, run_dir, port):
    config = tiny("sac", replay__warmup_steps=100_000, learner__max_steps=10**6)
    config = config_flag(tmp_path, config)
    address = f"--server_address=127.0.0.1:{port}"
    with (
        role("replay_server", config, f"--run_dir={run_dir}", f"--port={port}") as server,
        role("learner", config, address, f"--run_dir={run_dir}"),
    ):
        server.says("Serving")
        with role("actors", config, address, "--connect_timeout=2", "--flush_interval=1") as actors:
            processes.await_steps(f"127.0.0.1:{port}", 100)
            time.sleep(0.5)
            server.kill_all()
            assert actors.wait() == 3 and "Gave up waiting" in actors.output


@pytest.mark.parametrize(
    ("change", "message"),
    [("env.id=Pendulum-v1", 'env.id is "Pendulum-v1" here'), ("env.kwargs.length=9", "env.kwargs")],
)
def test_an_actor_whose_environment_differs_is_refused_by_field(tmp_path, change, message):
    with ReplayServer(tiny("ppo")) as server:
        flags = config_flag(tmp_path, tiny("ppo")), f"--server_address={server.address}"
        actors = finished("actors", *flags, f"--set={change}")
    assert actors.wait() == 2 and message in actors.output
