"""What users stored with the release opens whole, acts as it did, and resumes."""

import json

import numpy as np
import pytest

from tests.released import readings
from tests.released.readings import recorded
from tests.support import processes

# Another seed makes other initial weights. So a learner that failed to load the stored ones would
# act differently after a resume, while one that loaded them and hardly learns acts as before.
OTHER_SEED = "--seed=77"
SHARE_THAT_SPANS_BLOCKS = 2 / 16  # Two steps take three rows, and the prioritized blocks own 16.
HARDLY_LEARN = "--set=agent.learning_rate=1e-12"


def assert_holds(current, released, where="report"):
    """Compares two JSON values. `current` may have more keys, and other rounding errors."""
    if isinstance(released, dict):
        for key, value in released.items():
            assert key in current, f"{where}.{key} is gone"
            assert_holds(current[key], value, f"{where}.{key}")
    elif isinstance(released, list):
        assert len(current) == len(released), where
        for index, value in enumerate(released):
            assert_holds(current[index], value, f"{where}[{index}]")
    elif isinstance(released, float):
        assert current == pytest.approx(released, rel=1e-4, abs=1e-4), where
    else:
        assert current == released, where


def assert_serves_alike(served, released):
    """Compares all but two things that have changed about the weights.

    The release's were off by a common factor, as it counted blocks and not sequences. And it gave
    a sequence that spans two blocks the priority of its last row, where now it has its first's.
    """
    if "weights" in released:
        factors = np.divide(served["weights"], released["weights"])
        errors = abs(factors / np.median(factors) - 1)
        assert np.mean(errors > 1e-4) <= SHARE_THAT_SPANS_BLOCKS
    assert_holds(served, {key: value for key, value in released.items() if key != "weights"})


def open_whole(user, run):
    """Checks a copy of a stored run against the release's readings. Returns its saved steps."""
    user.copy(run)
    released = recorded(run)
    assert_holds(user.inspect(run), released["inspect"])
    assert_holds(user.evaluate(f"--run_dir={run}"), released["eval"])
    if "served_replay" in released:
        assert_serves_alike(user.served_replay(run), released["served_replay"])
    if "exported_replay" not in released:
        return set()
    arrays = user.exported_replay(run)
    assert_holds(readings.digests(arrays), released["exported_replay"])
    return readings.steps_of(arrays)


def assert_resumed(user, run, old_steps):
    """Checks that a run went on from its counters, metrics and replay. Returns its inspection."""
    before = recorded(run)["inspect"]
    after = user.inspect(run)
    assert after["ok"]
    assert after["set_aside"] == []
    assert after["updates"] > before["updates"]

    old_lines = processes.metrics(readings.DATA / run)
    lines = processes.metrics(user.folder / run)
    new_lines = lines[len(old_lines) :]
    assert lines[: len(old_lines)] == old_lines
    assert {line["start"] for line in new_lines} == {old_lines[-1]["start"] + 1}
    assert min(line["env_steps"] for line in new_lines) >= before["env_steps"]
    assert min(line["updates"] for line in new_lines) >= before["updates"]
    assert set().union(*new_lines) >= set().union(*old_lines)

    if old_steps:
        assert readings.steps_of(user.exported_replay(run)) > old_steps
        assert new_lines[-1]["replay_steps"] >= after["env_steps"]
    return after


def whole_numbers(user, checkpoint):
    """The counters among a checkpoint's arrays, such as an optimizer's steps, by any name."""
    with np.load(user.folder / checkpoint["path"] / "arrays.npz") as file:
        arrays = list(file.values())
    return {int(array) for array in arrays if array.shape == () and array.dtype.kind == "i"}


@pytest.mark.parametrize("run", ["dqn", "pixels"])
def test_an_off_policy_run_opens_whole_and_resumes_with_its_weights_and_replay(user, run):
    old_steps = open_whole(user, run)
    before = recorded(run)["inspect"]
    max_steps = before["env_steps"] + 32

    user.run("train", f"--run_dir={run}", f"--max_steps={max_steps}", OTHER_SEED, HARDLY_LEARN)

    after = assert_resumed(user, run, old_steps)
    assert after["env_steps"] == max_steps
    assert after["updates"] == before["updates"] + 8
    assert after["updates"] in whole_numbers(user, after["checkpoints"][-1])
    assert_holds(user.evaluate(f"--run_dir={run}")["returns"], recorded(run)["eval"]["returns"])


def test_a_recurrent_ppo_run_opens_whole_and_resumes_with_its_weights(user):
    open_whole(user, "ppo")

    user.run("train", "--run_dir=ppo", "--max_steps=384", OTHER_SEED, HARDLY_LEARN)

    after = assert_resumed(user, "ppo", old_steps=set())
    assert after["env_steps"] == 384
    assert after["updates"] == recorded("ppo")["inspect"]["updates"] * 6 // 5
    assert after["updates"] in whole_numbers(user, after["checkpoints"][-1])
    # The observations' normalizer has moved a little, with the new steps.
    returns = user.evaluate("--run_dir=ppo")["returns"]
    assert returns == pytest.approx(recorded("ppo")["eval"]["returns"], rel=0.05)


@pytest.mark.long
def test_a_run_of_the_td3_example_opens_whole_and_resumes_with_its_weights_and_replay(user):
    old_steps = open_whole(user, "custom")
    before = recorded("custom")["inspect"]
    with np.load(user.folder / before["checkpoints"][-1]["path"] / "policy.npz") as file:
        old_weights = list(file.values())

    user.run(
        "train",
        "--config=td3.yaml",
        "--run_dir=custom",
        "--max_steps=336",
        "--num_actors=1",
        "--set=env.id=released_envs:Steer-v0",
        "--set=agent.kwargs={layers: [8], learning_rate: 1e-3}",
        "--set=agent.steps_per_update=4",
        "--set=agent.updates_per_publish=4",
        "--set=replay.warmup_steps=60",
        OTHER_SEED,
    )

    after = assert_resumed(user, "custom", old_steps)
    assert after["env_steps"] == 336
    assert after["updates"] == before["updates"] + 4
    with np.load(user.folder / after["checkpoints"][-1]["path"] / "policy.npz") as file:
        weights = list(file.values())
    for new, old in zip(weights, old_weights, strict=True):
        if new.dtype.kind == "i":  # The policy's count of updates.
            assert new == old + 4
        else:  # Four steps of Adam, at a rate of 1e-3.
            np.testing.assert_allclose(new, old, atol=0.02)


def test_a_sac_run_opens_whole_and_resumes_with_released_actors_and_the_same_monitoring(
    user, wheel
):
    old_steps = open_whole(user, "sac")
    assert_holds(user.evaluate("--run_dir=sac", "--checkpoint=best"), recorded("sac")["eval_best"])
    live = recorded("live")
    port = processes.free_ports(4)
    address = f"--server_address=127.0.0.1:{port}"
    ports = {"server": port + 1, "learner": port + 2, "actor": port + 3}
    metrics = {role: f"--metrics_port={number}" for role, number in ports.items()}
    # A copy, as the release's actors need not understand what later code saves in the run.
    config = (
        f"--config={readings.DATA / 'sac/resolved_config.yaml'}",
        "--set=seed=77",
        HARDLY_LEARN,
    )
    server_flags = ("--run_dir=sac", f"--port={port}", "--listen=loopback", "--keep_serving")
    learner_flags = ("--run_dir=sac", "--max_steps=1e7", "--set=learner.eval_interval=1e7")
    actor_flags = (*config, address, "--flush_interval=auto", "--connect_timeout=1e2")

    def status():
        return user.report("status", address, "--seconds=1e0", "--connect_timeout=1_00")

    def serves_released_series(role):
        return readings.prometheus_series(ports[role]) >= set(live["prometheus"][role])

    with (
        user.start_python(
            "-m", "replay_server", *config, *server_flags, metrics["server"]
        ) as server,
        user.start_python(
            "-m", "learner", *config, address, *learner_flags, metrics["learner"]
        ) as learner,
        user.start_python("from_wheel.py", wheel, "actors", *actor_flags) as old_actor,
    ):
        old_actor.says(f"Imported Sluice from {wheel}.")
        processes.until(lambda: serves_released_series("learner"), "the learner's metrics", 90)
        processes.until(lambda: (status()["total_steps"] or 0) > 600, "the old actor's steps")
        with user.start_python("-m", "actors", *actor_flags, metrics["actor"]) as actor:
            processes.until(lambda: serves_released_series("actor"), "the actor's metrics", 60)
            assert serves_released_series("server")
            assert readings.key_paths(status()) >= set(live["status"])
            user.run("health", address)
            doctor = json.loads(user.finish("doctor", address, "--json").stdout)
            assert readings.key_paths(doctor) >= set(live["doctor"])
            assert {check["check"] for check in doctor["checks"]} >= set(live["doctor_checks"])
            assert readings.stop(actor) == 143
        assert readings.stop(old_actor) == 143
        assert readings.stop(learner) == 143
        assert readings.stop(server) == 0

    assert assert_resumed(user, "sac", old_steps)["env_steps"] > 320
    assert_holds(user.evaluate("--run_dir=sac")["returns"], recorded("sac")["eval"]["returns"])


def test_a_run_starts_from_released_weights_and_trains_offline_on_a_released_import(user):
    user.copy("sac")
    user.copy("imported")

    user.run(
        "train",
        "--run_dir=imported",
        "--max_steps=0",
        "--set=learner.offline_updates=8",
        "--set=learner.init_from=sac",
        OTHER_SEED,
        HARDLY_LEARN,
    )

    assert user.inspect("imported")["updates"] == 8
    assert_holds(user.evaluate("--run_dir=imported")["returns"], recorded("sac")["eval"]["returns"])
    old_lines = processes.metrics(readings.DATA / "sac", "evaluations.jsonl")
    lines = processes.metrics(user.folder / "imported", "evaluations.jsonl")
    assert set(lines[-1]) >= set(old_lines[-1])


def test_an_exported_policy_plays_as_it_did(user):
    user.copy("ppo.onnx")
    assert_holds(user.evaluate("--policy=ppo.onnx"), recorded("policy")["eval"])


def test_a_released_checkpoint_exports_to_a_policy_with_the_same_names_and_actions(user):
    user.copy("ppo")
    user.run(
        "export", "--run_dir=ppo", "--checkpoint=latest", "--output=new.onnx", "--saved_model="
    )
    actions = readings.recurrent_actions(user.folder / "new.onnx")
    assert_holds(actions, recorded("policy")["actions"])


@pytest.mark.parametrize("dataset", ["steer.npz", "steer-v0"])
def test_a_dataset_imports_whole(user, dataset):
    user.copy(dataset)
    config = f"--config={readings.DATA / 'sac/resolved_config.yaml'}"

    user.run("import-replay", f"--dataset={dataset}", config, "--run_dir=new", "--server_address=")

    arrays = user.exported_replay("new")
    assert_holds(readings.digests(arrays), recorded("imported")["exported_replay"])
    with np.load(readings.DATA / "steer.npz") as file:
        assert readings.steps_of(arrays) == readings.steps_of(file)


def test_a_dataset_that_the_release_imported_is_a_duplicate_in_either_format_until_again(user):
    user.copy("imported")
    released = recorded("imported")["inspect"]
    assert_holds(user.inspect("imported"), released)

    for dataset in ("steer.npz", "steer-v0"):
        user.copy(dataset)
        user.run("import-replay", f"--dataset={dataset}", "--run_dir=imported")
    assert user.inspect("imported")["replay"]["steps"] == released["replay"]["steps"]

    flags = ("--dataset=steer.npz", "--run_dir=imported", "--connect_timeout=1e2")
    user.run("import-replay", *flags, "--again")
    assert user.inspect("imported")["replay"]["steps"] == 2 * released["replay"]["steps"]


def test_a_snapshot_restores_every_item_and_takes_more_from_the_released_observer(user, wheel):
    user.copy("tables")
    released = recorded("tables")
    assert_holds(user.inspect("tables"), released["inspect"])
    port = processes.free_ports(1)
    flags = ("--config=tables/config.yaml", "--run_dir=tables", f"--port={port}")

    with user.start("server", *flags) as server:
        script = ("use_tables.py", f"127.0.0.1:{port}", 300, 2)
        with user.start_python("from_wheel.py", wheel, *script) as client:
            client.succeeds()
        assert readings.stop(server) == 0

    assert f"Imported Sluice from {wheel}." in client.output
    tables = json.loads(client.stdout)
    saved = user.inspect("tables")["snapshots"][-1]["tables"]
    for name, old_items in released["items"].items():
        new_items = tables[name][len(old_items) :]
        assert tables[name][: len(old_items)] == old_items
        assert [item["priority"] for item in new_items] == [2] * 6
        observations = [item["columns"][1][1] for item in new_items]
        assert observations == [[[n, -n] for n in range(i, i + 3)] for i in range(300, 306)]
        assert saved[name]["items"] == len(old_items) + 6
