"""Replay that is spread over several servers, some of which die or cannot be reached."""

import collections
import concurrent.futures
import contextlib
import itertools

import numpy as np
import pytest
import tensorflow_probability as tfp

from replay_server.backend.listener import reserved_port
from sluice import ReplayServer, SequenceStream, SluiceError
from tests.support import processes, steps
from tests.support.in_process import learner_on
from tests.support.processes import config_flag, report, role, tiny, until

BLOCKS = {"replay": {"block_length": 8}}


def test_sampling_is_uniform_over_three_shards_of_unequal_size():
    with contextlib.ExitStack() as stack:
        shards = [stack.enter_context(ReplayServer(BLOCKS)) for _ in range(3)]
        for shard, first, count in zip(shards, (0, 40, 200), (40, 160, 600), strict=True):
            steps.write(shard, steps.episodes([count + 1], first)[:count])
        with SequenceStream(shards, sequence_length=1, batch_size=1600) as stream:
            batches = itertools.islice(stream.as_numpy(), 150)
            numbers = np.concatenate([batch["observation/number"].ravel() for batch in batches])
    observed = np.bincount(numbers, minlength=800)[::8]  # One step stands for each block.
    statistic = ((observed - observed.mean()) ** 2 / observed.mean()).sum()
    assert len(set(numbers)) == 800
    assert tfp.distributions.Chi2(np.float64(99)).cdf(statistic) < 1 - 1e-6


def test_shards_that_cannot_work_together_are_refused():
    with ReplayServer(BLOCKS) as a, ReplayServer({"replay": {"block_length": 9}}) as b:
        for server in (a, b):
            steps.write(server, steps.episodes([5]))
        for servers, message in (
            ([a, b], "same config"),
            ([a, f"localhost:{a.port}"], "one server"),
        ):
            with pytest.raises(SluiceError, match=message):
                SequenceStream(servers, sequence_length=1, batch_size=1)


def actors_on(address):
    server = processes.states(address)[0]
    return 0 if server is None else sum(writer.alive for writer in server.writers.values())


def steps_on(server):
    return processes.states(server.address)[0].total_steps


def test_a_run_goes_on_without_a_dead_shard_which_rejoins_and_nothing_is_lost(tmp_path, port):
    log = tmp_path / "log"
    log.mkdir()
    config = tiny(
        "sac",
        env__kwargs={"log": str(log), "delay": 0.005},
        actors__count=2,
        actors__silence_seconds=3,
        learner__max_steps=10**8,
    )
    flag = config_flag(tmp_path, config)
    frail = f"127.0.0.1:{port}"  # This shard is killed and started again.
    serving = (flag, f"--run_dir={tmp_path / 'frail'}", f"--port={port}")
    with contextlib.ExitStack() as stack:
        start = stack.enter_context
        server = start(role("replay_server", *serving))
        steady = start(ReplayServer(config, run_dir=tmp_path / "steady")).address
        both = f"{frail},{steady}"
        actors = start(role("actors", flag, f"--server_address={both}"))
        learner = start(learner_on(both, tmp_path / "learner", config))
        pool = start(concurrent.futures.ThreadPoolExecutor(1))
        stack.callback(learner._coordinator.stop.set)
        training = pool.submit(learner.train)
        progress = learner._progress

        def goes_on():
            updates = progress.updates
            until(lambda: progress.updates > updates + 20 or training.done(), "more updates")
            assert not training.done(), training.result()

        until(lambda: actors_on(frail) == actors_on(steady) == 1, "the actors to spread")
        goes_on()
        held = until(lambda: processes.states(frail)[0].durable_steps, "steps on the frail shard")
        server.kill_all()
        until(lambda: actors_on(steady) == 2, "the actor to move")
        goes_on()
        shards = report("status", f"--server_address={both}")["shards"]
        assert [shard["state"] for shard in shards] == ["down", "serving"]
        server = start(role("replay_server", *serving))
        until(lambda: actors_on(frail) == actors_on(steady) == 1, "an actor to move back")
        assert processes.states(frail)[0].table_steps["training_table"] >= held
        until(lambda: len(learner._coordinator.servers) == 2, "the learner to use both")
        goes_on()
        actors.popen.terminate()
        assert actors.wait() == 143
        taken = sum(map(len, processes.logged_steps(log).values()))
        until(lambda: progress.env_steps == taken, "the learner to count each step once", 20)
    saved = [
        *processes.journaled_steps(tmp_path / "frail"),
        *processes.journaled_steps(tmp_path / "steady"),
    ]
    assert len(saved) == taken
    assert max(collections.Counter(saved).values()) == 1


def test_ppo_gathers_its_rollouts_from_every_shard(tmp_path, run_dir):
    config = tiny("ppo", env={"id": "Pendulum-v1"}, actors__count=2, learner__max_steps=10**8)
    with ReplayServer(config) as a, ReplayServer(config) as b, reserved_port() as absent:
        addresses = f"{a.address},127.0.0.1:{absent},{b.address}"
        with (
            role("actors", config_flag(tmp_path, config), f"--server_address={addresses}"),
            learner_on(addresses, run_dir, config) as learner,
            concurrent.futures.ThreadPoolExecutor(1) as pool,
        ):
            pool.submit(learner.train)
            try:
                until(lambda: min(steps_on(a), steps_on(b)) > 300, "both shards to carry rollouts")
            finally:
                learner._coordinator.stop.set()
    lines = processes.metrics(run_dir)
    assert lines[-1]["dropped_steps"] == 0
    assert max(line["first_ratio_error"] for line in lines) < 1e-4


@pytest.mark.long
def test_an_actor_leaves_a_shard_that_the_learner_does_not_reach(tmp_path, run_dir):
    config = tiny("sac", actors__count=2, actors__silence_seconds=2, learner__max_steps=10**8)
    with ReplayServer(config) as a, ReplayServer(config) as b:
        both = f"--server_address={a.address},{b.address}"
        with role("actors", config_flag(tmp_path, config), both):
            until(lambda: actors_on(a.address) == actors_on(b.address) == 1, "the actors to spread")
            with learner_on(a.address, run_dir, config) as learner:
                learner._coordinator.set_policy(learner._trainer.policy.serialize())
                until(lambda: actors_on(a.address) == 2, "the actor to move")
        assert report("status", both, "--seconds=2")["learner"]["status"] == "silent"


def test_reading_until_empty_does_not_end_while_a_shard_is_down(port, caplog):
    with ReplayServer({"replay": {"read_once": True}}) as server:
        steps.write(server, steps.episodes([9]))
        shards = [server, f"127.0.0.1:{port}"]
        with SequenceStream(shards, sequence_length=2, batch_size=9, timeout_seconds=1) as stream:
            batches = stream.as_numpy(until_empty=True)
            assert len(next(batches)["reward"]) == 9
            with pytest.raises(TimeoutError):
                next(batches)
    assert f"The shard at 127.0.0.1:{port} does not answer" in caplog.text
