"""`sluice status` and the Prometheus endpoints, on live runs."""

import concurrent.futures
import contextlib
import json
import shutil
import subprocess
import sys
import urllib.request

import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from sluice import ReplayServer
from sluice_core.monitoring import figures
from tests.support import processes
from tests.support.delay import delayed
from tests.support.in_process import learner_on
from tests.support.processes import config_flag, finished, report, role, sluice, tiny, until

PPO_SLOW_LEARNER = {"agent__epochs": 100}


SAC_SLOW_LEARNER = {"agent__steps_per_update": 0.2, "agent__updates_per_publish": 128}


def has_published_updates(address):
    _, learner = processes.states(address)
    return learner is not None and learner.policy_version > 1


@pytest.mark.parametrize(
    ("agent", "changes", "round_trip", "name", "flag"),
    [
        ("ppo", {"env__kwargs": {"delay": 0.01}}, 0, "environment", "--num_actors"),
        pytest.param("ppo", PPO_SLOW_LEARNER, 0, "learner", "agent.epochs", marks=pytest.mark.long),
        ("ppo", {}, 0.1, "network", "agent.rollout_steps"),
        pytest.param(
            "sac",
            {"env__kwargs": {"delay": 0.02}},
            0,
            "environment",
            "--num_actors",
            marks=pytest.mark.long,
        ),
        ("sac", SAC_SLOW_LEARNER, 0, "learner", "agent.steps_per_update"),
        pytest.param(
            "sac", {}, 0.1, "network", "agent.updates_per_publish", marks=pytest.mark.long
        ),
    ],
)
def test_status_names_the_bottleneck(tmp_path, run_dir, agent, changes, round_trip, name, flag):
    config = tiny(agent, learner__max_steps=10**8, **changes)
    with contextlib.ExitStack() as stack:
        start = stack.enter_context
        near = start(ReplayServer(config)).address
        address = start(delayed(near, round_trip)) if round_trip else near
        start(role("actors", config_flag(tmp_path, config), f"--server_address={address}"))
        learner = start(learner_on(address, run_dir, config))
        start(concurrent.futures.ThreadPoolExecutor(1)).submit(learner.train)
        stack.callback(learner._coordinator.stop.set)
        until(lambda: has_published_updates(near), "some updates")
        status = report("status", f"--server_address={near}", "--seconds=3")
    assert status["bottleneck"]["name"] == name and flag in status["bottleneck"]["advice"], status
    assert status["actors"][0]["round_trip_seconds"] >= round_trip


def test_a_run_can_be_watched_and_scraped_and_tensorboard_has_the_same_figures(tmp_path, run_dir):
    config = tiny("sac", env__kwargs={"delay": 0.002}, learner__max_steps=10**8)
    first = processes.free_ports(3)
    flags = config_flag(tmp_path, config), f"--run_dir={run_dir}", f"--metrics_port={first}"
    with sluice("train", *flags) as train:
        address = train.address()
        processes.await_steps(address, 300)
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        pages = [direct.open(f"http://127.0.0.1:{first + i}/metrics").read() for i in range(3)]
        with (
            sluice("status", f"--server_address={address}", "--watch") as watch,
            sluice("status", f"--server_address={address}", "--watch", "--json") as lines,
        ):
            watch.says("bottleneck: ")
            until(lambda: lines.stdout.count("\n") >= 2, "two reports")
            train.popen.terminate()
            assert train.wait() == 143
    status = json.loads(lines.stdout.splitlines()[1])
    table = status["tables"]["training_table"]
    actor = status["actors"][0]
    assert table["inserts_per_second"] > 0 and table["bytes"] > 0 and 0 < table["fill"] < 1
    assert actor["steps_per_second"] > 0 and actor["policy_lag"] >= 0
    assert status["learner"]["updates_per_second"] > 0 and "waits for data" in watch.stdout
    tags = EventAccumulator(str(run_dir / "tensorboard")).Reload().Tags()["scalars"]
    plotted = {"_".join(tag.split("/")[:2]) for tag in tags}
    for name in figures.MEANINGS:
        assert f"\nsluice_{name}".encode() in b"".join(pages)
        assert name in plotted or name == "learner_mean_return"  # Which may have had no value yet.
    promtool = shutil.which("promtool", path=f"{sys.prefix}/bin") or shutil.which("promtool")
    if promtool is None:
        pytest.skip("the rest needs Prometheus's promtool")
    for page in pages:
        checked = subprocess.run([promtool, "check", "metrics"], input=page, capture_output=True)
        assert checked.returncode == 0, checked.stderr


def test_a_metrics_port_in_use_is_refused():
    with ReplayServer({}) as server:
        flags = "--config=ppo_cartpole", f"--server_address={server.address}", "--num_actors=1"
        actors = finished("actors", *flags, f"--metrics_port={server.port}")
    assert actors.wait() == 2 and "another --metrics_port" in actors.output


def test_a_watch_that_is_stopped_does_not_claim_to_save():
    with (
        ReplayServer({}) as server,
        sluice("status", f"--server_address={server.address}", "--watch", "--json") as watch,
    ):
        until(lambda: watch.stdout, "a report")
        watch.popen.terminate()
        assert watch.wait() == 0
    assert "saving" not in watch.output
