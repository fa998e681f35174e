"""What `sluice export-replay` writes, `sluice import-replay` brings back unchanged."""

import minari
import numpy as np
import pytest
import tree
from gymnasium import spaces

from sluice_client.errors import ConfigError
from sluice_core.config import loader
from sluice_core.envs.task import make_task
from tests.support import processes
from tests.support.datasets import (
    SAVED_RUN,
    export,
    import_into,
    sampled,
    save_npz,
    write_journal,
)
from tests.support.processes import (
    fingerprint,
    finished,
)


def assert_same(ours, theirs):
    assert ours.keys() == theirs.keys()
    for name, array in ours.items():
        np.testing.assert_array_equal(array, theirs[name], name, strict=True)


def test_minari_opens_the_export_of_a_saved_run_made_without_tensorflow(tmp_path, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    before = fingerprint(SAVED_RUN)
    process = finished(
        "export-replay",
        f"--run_dir={SAVED_RUN}",
        "--output=mine/counting-v3",
        "--format=minari",
        cwd=tmp_path,
        env={"PYTHONPROFILEIMPORTTIME": "1"},
    ).succeeds()
    assert "h5py" in process.output and "tensorflow" not in process.output
    assert fingerprint(SAVED_RUN) == before
    assert list(minari.list_local_datasets()) == ["mine/counting-v3"]
    dataset = minari.load_dataset("mine/counting-v3")
    assert dataset.spec.total_steps == sum(map(len, dataset)) == 400
    found = [tuple(row) for e in dataset for row in e.observations[1:, :2].tolist()]
    assert sorted(found) == sorted(processes.journaled_steps(SAVED_RUN))
    for episode in dataset:
        assert episode.observations[:, 2].tolist() == list(range(len(episode) + 1))
        assert episode.observations[1:, 3].tolist() == episode.actions[:, 0].tolist()
        assert episode.terminations[-1] == (len(episode) == 3) != episode.truncations[-1]
    assert "Imported 400 steps" in import_into("mine/counting-v3", tmp_path / "run")


@pytest.mark.parametrize("output", ["steps.npz", "steps-v0"])
@pytest.mark.parametrize(
    ("observation", "action"),
    [
        ("scalar", "scalar"),
        ("discrete", "integers"),
        ("nested", "matrix"),
        ("pictures", "scalar"),
        ("scalar", "boxes"),
        ("scalar", "choices"),
    ],
)
def test_a_round_trip_keeps_every_step_and_episode_end(tmp_path, observation, action, output):
    config = sampled(observation, action)
    rng = np.random.default_rng(0)
    task = make_task(loader.load(config))

    def fill(columns):
        sources = {leaf.field.name: leaf.space for leaf in (*task.observations, *task.actions)}
        for name, space in sources.items():
            space.seed(0)
            for place in np.ndindex(columns[name].shape[:2]):
                columns[name][place] = space.sample()
        columns["reward"][:] = rng.normal(size=columns["reward"].shape)
        columns["policy_version"][:] = 7

    calls = ["rr", "ss", "Ts", "r.", "sL", "Lr", "rs", "sr", "ss"]
    columns = write_journal(tmp_path / "a", config, calls, fill)
    dataset = export(tmp_path / "a", tmp_path / output)
    assert "Imported 11 steps in 6" in import_into(tmp_path / output, tmp_path / "b", config)
    first, second = (export(tmp_path / name, tmp_path / f"{name}.npz") for name in "ab")
    assert_same(first, second)
    ends = [np.flatnonzero(second[n]).tolist() for n in ("terminals", "timeouts", "unfinished")]
    assert ends == [[1], [3, 5, 8, 9, 10], [5, 9, 10]]
    for leaf in task.actions:
        name = leaf.field.name.replace("action", "actions", 1)
        np.testing.assert_array_equal(second[name][:2], columns[leaf.field.name][1:3, 0])
    assert second["infos/policy_version"].tolist() == [7] * len(second["rewards"])
    for leaf in task.observations:
        written = columns[leaf.field.name][:3, 0]
        name = leaf.field.name.replace("observation", "next_observations", 1)
        np.testing.assert_array_equal(second[name][:2], written[1:], strict=True)
        if not output.endswith(".npz"):
            keys = [key.replace("/", "%2F") if isinstance(key, str) else key for key in leaf.keys]
            values = dataset[0].observations
            for key in keys:
                values = values[key]
            np.testing.assert_array_equal(values, written, strict=True)
    if not output.endswith(".npz"):
        for episode in dataset:
            first_action = tree.map_structure(lambda a: a[0, ...], episode.actions)
            assert dataset.action_space.contains(first_action)
            first_observation = tree.map_structure(lambda a: a[0, ...], episode.observations)
            assert dataset.observation_space.contains(first_observation)


@pytest.mark.parametrize("output", ["steps.npz", "steps-v0"])
def test_an_episode_longer_than_a_batch_stays_whole(tmp_path, output):
    def fill(columns):
        noise = np.random.default_rng(0).integers(256, size=(1500, 1, 32, 33), dtype=np.uint8)
        columns["observation/grey"][:] = noise

    config = sampled("pictures", "scalar")
    write_journal(tmp_path / "a", config, "r" + "s" * 1498 + "T", fill, calls_a_message=100)
    export(tmp_path / "a", tmp_path / output)
    assert "1,499 steps in 1 episodes" in import_into(tmp_path / output, tmp_path / "b", config)
    first, second = (export(tmp_path / name, tmp_path / f"{name}.npz") for name in "ab")
    assert_same(first, second)


def test_discrete_actions_keep_their_start_and_stacks_are_single_frames(tmp_path, run_dir):
    def fill(columns):
        columns["action"][:, 0] = [0, -5, -3]

    config = sampled("discrete", "discrete") | {"agent": {"type": "dqn"}}
    config["env"]["frame_stack"] = 3
    write_journal(tmp_path / "a", config, "rsT", fill)
    dataset = export(tmp_path / "a", tmp_path / "steps")
    assert dataset.action_space == spaces.Discrete(3, start=-5)
    assert dataset.observation_space == spaces.Discrete(3, start=-1)
    path = save_npz(tmp_path, {"obs": [0], "actions": [[0]], "rewards": [0], "dones": [1]})
    with pytest.raises(ConfigError, match=r"actions\[0\] holds 0, outside .*start=-5"):
        import_into(path, run_dir, config)
    import_into(tmp_path / "steps", run_dir, config)
    assert export(run_dir, tmp_path / "back.npz")["actions"].tolist() == [-5, -3]
