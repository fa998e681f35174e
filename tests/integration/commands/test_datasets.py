import contextlib
import io
import re
import shutil
import signal
import sys
import threading

import gymnasium
import minari
import numpy as np
import pytest
import tree
from gymnasium import spaces
from minari.data_collector import EpisodeBuffer

from replay_server.durability.journal import Journal
from sluice import ReplayServer
from sluice.commands import export_replay, import_replay
from sluice_client.errors import ConfigError, Interrupted
from sluice_client.wire import message
from sluice_client.wire.layout import RowKind
from sluice_core.config import loader
from sluice_core.envs.task import describe
from sluice_core.processes import cli
from sluice_core.runs import run_folder
from sluice_core.runs.resuming import save_config
from tests import toy_envs
from tests.support import processes, steps
from tests.support.processes import (
    ROOT,
    Process,
    config_flag,
    fingerprint,
    finished,
    journaled,
    tiny,
)

SAVED_RUN = ROOT / "tests/released/data/run_format_1"
PICTURES = spaces.Dict(
    colour=spaces.Box(0, 255, (32, 33, 3), np.uint8),
    grey=spaces.Box(0, 255, (32, 33), np.uint8),
    channel=spaces.Box(0, 255, (32, 32, 1), np.uint8),
    grid=spaces.Box(0, 255, (7, 7, 3), np.uint8),
)
OBSERVATIONS = {
    **toy_envs.OBSERVATION_SPACES,
    "pictures": PICTURES,
    "large": spaces.Box(0, 255, (20_000,), np.uint8),
}


class Sampled(gymnasium.Env):
    def __init__(self, observation, action):
        self.observation_space = OBSERVATIONS[observation]
        self.action_space = toy_envs.ACTION_SPACES[action]


gymnasium.register("Sampled-v0", Sampled)


def sampled(observation, action):
    kwargs = {"observation": observation, "action": action}
    return tiny("sac", env={"id": "Sampled-v0", "kwargs": kwargs})


def run(module, *arguments, stop=None):
    """A command in this process, which has TensorFlow already. Returns what it printed."""
    flags = cli.Flags()
    module.COMMAND.define(flags)
    flags(["sluice", *arguments])
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        assert module.COMMAND.run(flags, stop or threading.Event()) == 0
    return printed.getvalue()


def export(run_dir, output):
    run(export_replay, f"--run_dir={run_dir}", f"--output={output}")
    return dict(np.load(output)) if output.suffix else minari.MinariDataset(output / "data")


def load(dataset, run_dir, config=None, *more):
    config = config_flag(run_dir.parent, config or tiny("sac"))
    return run(import_replay, f"--dataset={dataset}", f"--run_dir={run_dir}", config, *more)


def journal(run_dir, config, calls, fill, calls_a_message=4):
    """Journals `calls`: strings with a letter for each environment.

    r a reset, s a step, T a step that terminates, L one that meets a time limit, . idle, x a gap.
    """
    config = loader.load(config)
    layout = describe(config).layout
    letters = np.array([list(call) for call in calls])
    kinds = np.select(
        [letters == c for c in "r.x"], [RowKind.RESET, RowKind.IDLE, RowKind.GAP]
    ).astype("u1")
    columns = {f.name: np.zeros(letters.shape + f.shape, f.dtype) for f in layout.fields}
    columns |= {"terminated": letters == "T", "truncated": letters == "L"}
    fill(columns)
    (run_dir / "replay").mkdir(parents=True)
    save_config(run_dir, config)
    with Journal(run_dir / "replay/journal", 10**9) as saved:
        assert not list(saved.restore())
        for sequence, start in enumerate(range(0, len(calls), calls_a_message), 1):
            part = slice(start, start + calls_a_message)
            header = message.Header(
                writer=1, name="test", sequence=sequence, steps=0, calls=len(kinds[part]),
                first_rows=tuple((kinds[:start] != RowKind.IDLE).sum(axis=0).tolist()),
                layout=message.encode_layout(layout),
            )  # fmt: skip
            data = message.encode(header, [kinds[part], *(c[part] for c in columns.values())])
            saved.append(data, int((kinds[part] == RowKind.STEP).sum()))
        saved.sync({})
    return columns


def numbered(columns):
    """Each row observes, and is rewarded with, 100 times its environment plus its call."""
    calls, envs = np.indices(columns["reward"].shape)
    columns["reward"][:] = columns["observation"][..., 0] = 100 * envs + calls


def outline(arrays):
    """Each step as `from>to`, and then its marks."""
    marks = {"start_missing": "?", "terminals": "T", "timeouts": "L", "unfinished": "U"}
    name = "observations" if "observations" in arrays else "observations/number"
    before, after = (arrays[n].reshape(len(arrays[n]), -1)[:, 0] for n in (name, "next_" + name))
    return " ".join(
        f"{a:.0f}>{b:.0f}" + "".join(mark for flag, mark in marks.items() if arrays[flag][i])
        for i, (a, b) in enumerate(zip(before, after, strict=True))
    )


def by_hand(count=6, **changes):
    """Episodes of three steps in D4RL's names, as NumPy's default dtypes."""
    number = np.arange(count)
    observations = np.repeat((number + number // 3)[:, None], 4, axis=1).astype(float)
    arrays = {
        "observations": observations,
        "next_observations": observations + 1,
        "actions": np.zeros((count, 2)),
        "rewards": number * 1.0,
        "terminals": number % 6 == 2,
        "timeouts": number % 6 == 5,
    }
    return {name: array for name, array in (arrays | changes).items() if array is not None}


def saved(folder, arrays):
    np.savez(folder / "hand.npz", **arrays)
    return folder / "hand.npz"


def assert_same(ours, theirs):
    assert ours.keys() == theirs.keys()
    for name, array in ours.items():
        np.testing.assert_array_equal(array, theirs[name], name, strict=True)


def table_steps(server):
    return processes.states(server.address)[0].table_steps["training_table"]


def test_minari_opens_the_export_of_a_saved_run_made_without_tensorflow(tmp_path, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    before = fingerprint(SAVED_RUN)
    process = finished(
        "export-replay", f"--run_dir={SAVED_RUN}", "--output=mine/counting-v3",
        "--format=minari", cwd=tmp_path, env={"PYTHONPROFILEIMPORTTIME": "1"},
    ).succeeds()  # fmt: skip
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
    assert "Imported 400 steps" in load("mine/counting-v3", tmp_path / "run")


@pytest.mark.parametrize("output", ["steps.npz", "steps-v0"])
@pytest.mark.parametrize(
    ("observation", "action"),
    [("scalar", "scalar"), ("discrete", "integers"), ("nested", "matrix"), ("pictures", "scalar")],
)
def test_a_round_trip_keeps_every_step_and_episode_end(tmp_path, observation, action, output):
    config, rng = sampled(observation, action), np.random.default_rng(0)
    task = describe(loader.load(config))

    def fill(columns):
        sources = {leaf.field.name: leaf.space for leaf in task.observations}
        for name, space in (sources | {"action": task.action_space}).items():
            space.seed(0)
            for place in np.ndindex(columns[name].shape[:2]):
                columns[name][place] = space.sample()
        columns["reward"][:] = rng.normal(size=columns["reward"].shape)
        columns["policy_version"][:] = 7

    calls = ["rr", "ss", "Ts", "r.", "sL", "Lr", "rs", "sr", "ss"]
    columns = journal(tmp_path / "a", config, calls, fill)
    dataset = export(tmp_path / "a", tmp_path / output)
    assert "Imported 11 steps in 6" in load(tmp_path / output, tmp_path / "b", config)
    first, second = (export(tmp_path / name, tmp_path / f"{name}.npz") for name in "ab")
    assert_same(first, second)
    ends = [np.flatnonzero(second[n]).tolist() for n in ("terminals", "timeouts", "unfinished")]
    assert ends == [[1], [3, 5, 8, 9, 10], [5, 9, 10]]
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
            assert dataset.action_space.contains(episode.actions[0, ...])
            first_observation = tree.map_structure(lambda a: a[0, ...], episode.observations)
            assert dataset.observation_space.contains(first_observation)


@pytest.mark.parametrize("output", ["steps.npz", "steps-v0"])
def test_an_episode_longer_than_a_batch_stays_whole(tmp_path, output):
    def fill(columns):
        noise = np.random.default_rng(0).integers(256, size=(1500, 1, 32, 33), dtype=np.uint8)
        columns["observation/grey"][:] = noise

    config = sampled("pictures", "scalar")
    journal(tmp_path / "a", config, "r" + "s" * 1498 + "T", fill, calls_a_message=100)
    export(tmp_path / "a", tmp_path / output)
    assert "1,499 steps in 1 episodes" in load(tmp_path / output, tmp_path / "b", config)
    first, second = (export(tmp_path / name, tmp_path / f"{name}.npz") for name in "ab")
    assert_same(first, second)


def test_minari_recovers_the_environment(tmp_path, run_dir):
    journal(run_dir, tiny("sac", env={"id": "Pendulum-v1", "max_episode_steps": 9}), "rs", numbered)
    dataset = export(run_dir, tmp_path / "steps")
    with dataset.recover_environment() as env:
        assert env.observation_space == dataset.observation_space
        assert env.spec.max_episode_steps == 9


def test_discrete_actions_keep_their_start_and_stacks_are_single_frames(tmp_path, run_dir):
    def fill(columns):
        columns["action"][:, 0] = [0, -5, -3]

    config = sampled("discrete", "discrete") | {"agent": {"type": "dqn"}}
    config["env"]["frame_stack"] = 3
    journal(tmp_path / "a", config, "rsT", fill)
    dataset = export(tmp_path / "a", tmp_path / "steps")
    assert dataset.action_space == spaces.Discrete(3, start=-5)
    assert dataset.observation_space == spaces.Discrete(3, start=-1)
    path = saved(tmp_path, {"obs": [0], "actions": [[0]], "rewards": [0], "dones": [1]})
    with pytest.raises(ConfigError, match=r"actions\[0\] holds 0, outside .*start=-5"):
        load(path, run_dir, config)
    load(tmp_path / "steps", run_dir, config)
    assert export(run_dir, tmp_path / "back.npz")["actions"].tolist() == [-5, -3]


def test_gaps_damage_and_eviction_never_join_unrelated_rows(tmp_path, run_dir, caplog):
    calls = ["sr", "ss", "Tx", "rs", "ss", "ss", "ss", "s.", "sT", "sr", "rs", "sL"]
    journal(run_dir, tiny("sac"), calls, numbered, calls_a_message=1)
    (segment,) = (run_dir / "replay/journal").glob("*.segment")
    data = bytearray(segment.read_bytes())
    data[[found.start() for found in re.finditer(b"SLCJ", data)][5] + 40] ^= 1
    segment.write_bytes(data)
    assert outline(export(run_dir, tmp_path / "steps.npz")) == (
        "0>1? 1>2T 3>4LU 6>7? 7>8 8>9LU 10>11LU 100>101LU 103>104?LU 106>108?T 109>110 110>111L"
    )
    assert "is damaged at byte" in caplog.text and "Left out 4 steps" in caplog.text
    dataset = export(run_dir, tmp_path / "steps")
    marks = dataset.storage.get_episode_metadata(range(3))
    assert [(m["start_missing"], m["unfinished"]) for m in marks] == [(1, 0), (0, 1), (1, 1)]


def test_shards_are_joined_but_other_runs_are_refused(tmp_path):
    for name, calls in {"a": "rs", "b": "..ssT"}.items():
        journal(tmp_path / name, tiny("sac"), calls, numbered)
    arrays = export(f"{tmp_path}/a,{tmp_path}/b", tmp_path / "steps.npz")
    assert outline(arrays) == "0>1LU 2>3? 3>4T"
    journal(tmp_path / "c", sampled("scalar", "scalar"), "rs", len)
    for other, problem in {
        "c": "action is float32 of shape",
        "a/": "twice",
        "d": "no journal",
    }.items():
        with pytest.raises(ConfigError, match=problem):
            export(f"{tmp_path}/a,{tmp_path}/{other}", tmp_path / "refused.npz")


def test_a_run_whose_environment_is_gone_still_exports(tmp_path, run_dir, caplog):
    shutil.copytree(SAVED_RUN / "replay", run_dir / "replay")
    assert export(run_dir, tmp_path / "server-only").action_space.high.tolist() == [1, 1]
    config = (SAVED_RUN / run_folder.CONFIG).read_text().replace("toy_envs", "gone")
    (run_dir / run_folder.CONFIG).write_text(config)
    dataset = export(run_dir, tmp_path / "gone")
    assert dataset.total_steps == 400 and np.isinf(dataset.action_space.high).all()
    assert "tests.gone" in caplog.text


def test_trajectories_export_from_a_live_server(tmp_path, run_dir):
    calls = steps.episodes([2, 2, 3, 2])
    calls[4] = calls[4]._replace(discount=np.float32(0))
    calls[11] = calls[11]._replace(discount=np.float32(0))
    with ReplayServer({}, run_dir=run_dir) as server:
        # The script resets its third episode early, and ends before the last boundary.
        steps.write(server, calls[:8] + calls[10:12], flush_interval=3)
        arrays = export(run_dir, tmp_path / "steps.npz")
        dataset = export(run_dir, tmp_path / "steps")
    assert outline(arrays) == "0>1 1>2L 3>4 4>5T 6>7LU 10>11 11>11T"
    assert arrays["actions"][:, 0].tolist() == [0, 1, 3, 4, 6, 10, 11]
    assert (arrays["rewards"] * -2 == arrays["infos/policy_info/log_probability"]).all()
    assert [e.observations["number"].tolist() for e in dataset][:2] == [[0, 1, 2], [3, 4, 5]]
    assert dataset[1].observations["pixels"][:, 0, 0].tolist() == [3, 4, 5]


@pytest.fixture(scope="module")
def large_run(tmp_path_factory):
    """400 MB in two episodes, both open from the first row to the last."""
    run_dir = tmp_path_factory.mktemp("large") / "run"

    def fill(columns):
        columns["observation"][..., 0] = np.arange(10_000)[:, None] % 251

    journal(run_dir, sampled("large", "scalar"), ["rr"] + ["ss"] * 9_999, fill, calls_a_message=50)
    yield run_dir
    shutil.rmtree(run_dir.parent)


def test_a_large_export_needs_little_memory_and_ctrl_c_or_a_full_disk_leaves_nothing(large_run):
    folder = large_run.parent / "out"
    arguments = ("export-replay", f"--run_dir={large_run}", f"--output={folder}/steps")
    with processes.sluice(*arguments) as process:
        processes.until(lambda: list(folder.glob(".staging-*")), "the export to begin")
        process.popen.send_signal(signal.SIGINT)
        assert process.wait() == 130 and not list(folder.iterdir())
    small = ("export-replay", f"--run_dir={SAVED_RUN}", f"--output={folder}/steps")
    with Process("prlimit", "--fsize=100000", processes.SLUICE, *small) as process:
        assert process.wait() == 3 and "the disk is full" in process.output
        assert not list(folder.iterdir())
    measure = (
        "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True);"
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    with Process(sys.executable, "-c", measure, processes.SLUICE, *arguments) as process:
        assert int(process.succeeds().stdout.split()[-1]) < 300_000
    dataset = minari.MinariDataset(folder / "steps/data")
    assert dataset.total_episodes == 2
    assert (dataset[1].observations[:, 0] == np.arange(10_000) % 251).all()


def test_an_export_never_overwrites(tmp_path):
    (tmp_path / "steps.npz").write_text("mine")
    process = finished("export-replay", f"--run_dir={SAVED_RUN}", f"--output={tmp_path}/steps.npz")
    assert process.wait() == 2 and "exists already" in process.output
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


def test_a_missing_extra_is_named(tmp_path):
    script = "import sys; sys.modules['minari'] = None; from sluice.command import main; main()"
    arguments = ("export-replay", f"--run_dir={SAVED_RUN}", f"--output={tmp_path}/steps")
    with Process(sys.executable, "-c", script, *arguments) as process:
        assert process.wait() == 2 and "sluice-rl[minari]" in process.output


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({}, "0>1 1>2 2>3T 4>5 5>6 6>7L"),
        ({"next_observations": None}, "0>1 1>2 2>2T 4>5 5>6L"),
        ({"timeouts": None, "terminals": np.zeros((6, 1))}, "0>1 1>2 2>3LU 4>5 5>6 6>7LU"),
        (
            {
                "terminals": None,
                "dones": np.array([0, 0, 1, 0, 0, 1]),
                "observations": None,
                "obs": np.asfortranarray(by_hand()["observations"]).astype(">f4"),
            },
            "0>1 1>2 2>3T 4>5 5>6 6>7L",
        ),
    ],
)
def test_a_file_written_by_hand_imports(tmp_path, run_dir, changes, expected):
    load(saved(tmp_path, by_hand(**changes)), run_dir)
    arrays = export(run_dir, tmp_path / "back.npz")
    assert outline(arrays) == expected and not arrays["infos/policy_version"].any()
    assert all(m.header.imported and not m.header.episodes for m in journaled(run_dir))


def test_a_dataset_that_minari_wrote_imports_with_its_jpeg_frames(tmp_path, run_dir, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    space = spaces.Dict({key: PICTURES[key] for key in ("colour", "grey", "grid")})
    monkeypatch.setitem(OBSERVATIONS, "theirs", space)
    space.seed(0)
    # Lists of frames, as its DataCollector keeps them. That class itself needs JAX.
    frames = {key: [part.sample() for _ in range(3)] for key, part in space.items()}
    buffers = [
        EpisodeBuffer(
            observations=frames, actions=[np.array(0.1), np.array(-0.1)], rewards=[1, 2],
            terminations=[False, ended], truncations=[False, not ended],
        )
        for ended in (True, False)
    ]  # fmt: skip
    with pytest.warns(UserWarning):
        dataset = minari.create_dataset_from_buffers(
            "theirs-v0", buffers, observation_space=space,
            action_space=toy_envs.ACTION_SPACES["scalar"],
        )  # fmt: skip
    with pytest.raises(ConfigError, match="no array episode_0/observations/channel"):
        load("theirs-v0", run_dir, sampled("pictures", "scalar"))
    load("theirs-v0", run_dir, sampled("theirs", "scalar"))
    arrays = export(run_dir, tmp_path / "back.npz")
    assert arrays["terminals"].tolist() == [0, 1, 0, 0] and arrays["timeouts"][3]
    assert arrays["rewards"].tolist() == [1, 2, 1, 2] and not arrays["unfinished"].any()
    assert (arrays["next_observations/colour"][:2] == dataset[0].observations["colour"][1:]).all()
    assert arrays["observations/grid"].shape == (4, 7, 7, 3)


def changed(name, index, value, count=6):
    array = by_hand(count)[name].astype(float)
    array[index] = value
    return by_hand(count, **{name: array})


@pytest.mark.parametrize(
    ("arrays", "problem"),
    [
        (by_hand(observations=np.zeros((6, 3))), r"observations has shape \(3,\).* has \(4,\)"),
        (by_hand(observations=np.zeros((7, 4))), "observations has 7 entries, but rewards has 6"),
        (by_hand(actions=None), "no array named actions"),
        (by_hand(rewards=np.array([{}] * 6)), "rewards holds pickled objects"),
        (by_hand(rewards=np.array(["1"] * 6)), "rewards holds <U1"),
        (by_hand(sluice_version=np.array(2)), "has format 2"),
        (by_hand(0), "no whole step"),
        (changed("actions", 4, 1.5), r"actions\[4\] holds 1.5, outside"),
        (changed("next_observations", 1, 1e300), r"next_observations\[1\] holds 1e\+300"),
        (changed("terminals", 3, 0.5), r"terminals\[3\] holds 0.5"),
        (changed("rewards", -1, np.nan, count=200_000), r"rewards\[199999\] holds nan"),
    ],
)
def test_a_bad_array_is_named_before_anything_is_written(tmp_path, run_dir, arrays, problem):
    with pytest.raises(ConfigError, match=problem):
        load(saved(tmp_path, arrays), run_dir)
    assert not run_dir.exists()


def test_what_cannot_be_imported_is_refused(tmp_path, run_dir, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path / "root"))
    path = saved(tmp_path, by_hand())
    (tmp_path / "torn.npz").write_bytes(path.read_bytes()[:-30])
    export(SAVED_RUN, tmp_path / "torn")
    (tmp_path / "torn/data/main_data.hdf5").write_bytes(b"\x89HDF")
    np.savez(tmp_path / "gears.npz", obs=[1, 2], actions=[0, 0], rewards=[0, 0], dones=[0, 1])
    for dataset, config, problem in [
        (path, tiny("ppo"), "reads each step once"),
        (path, tiny("sac", replay__save=False), "replay.save is false"),
        (tmp_path / "gears.npz", sampled("discrete", "scalar"), r"obs\[1\] holds 2, outside"),
        (tmp_path / "torn.npz", None, "Cannot read .*torn.npz"),
        (tmp_path / "torn", None, "is damaged or incomplete"),
        (SAVED_RUN, None, "not a Minari dataset"),
        ("D4RL/door/human-v2", None, "downloads nothing"),
    ]:
        with pytest.raises(ConfigError, match=problem):
            load(dataset, run_dir, config)
    assert not run_dir.exists() and not (tmp_path / "root").exists()


def test_a_live_server_takes_a_dataset_once_in_whichever_format(tmp_path, run_dir, caplog):
    config = tiny("sac", replay__capacity_steps=1000)
    for name in ("steps.npz", "steps"):
        export(SAVED_RUN, tmp_path / name)
    with ReplayServer(config, run_dir=run_dir) as server:
        flags = (f"--server_address={server.address}", config_flag(tmp_path, config))
        finished("import-replay", f"--dataset={tmp_path}/steps.npz", *flags).succeeds()
        assert table_steps(server) == 400
        assert "imported before" in run(import_replay, f"--dataset={tmp_path}/steps", *flags)
        assert table_steps(server) == 400
        assert not any(w.alive for w in processes.states(server.address)[0].writers.values())
        run(import_replay, f"--dataset={tmp_path}/steps", "--again", *flags)
        assert table_steps(server) == 800 and "capacity_steps" not in caplog.text
        run(import_replay, f"--dataset={saved(tmp_path, by_hand(300))}", *flags)
        assert "the oldest of the 800 steps" in caplog.text
        run(import_replay, f"--dataset={saved(tmp_path, by_hand(3000))}", *flags)
        assert "3,000 steps and replay.capacity_steps is 1,000" in caplog.text
        with pytest.raises(ConfigError, match=r"env\.kwargs is"):
            run(import_replay, f"--dataset={tmp_path}/steps", *flags, "--set=env.kwargs.length=4")
        with pytest.raises(ConfigError, match="give --server_address"):
            load(tmp_path / "steps", run_dir)
    assert "imported before" in load(tmp_path / "steps", run_dir, config)  # Though it was evicted.


def test_an_interrupted_import_carries_on_and_a_later_server_starts_with_it(tmp_path, run_dir):
    config, count = tiny("sac", replay__capacity_steps=10**6), 300_000
    path = saved(tmp_path, by_hand(count, next_observations=None, timeouts=None))

    class OnceSomeAreSaved(threading.Event):
        def is_set(self):
            return any(p.stat().st_size for p in run_dir.glob("replay/journal/*.segment"))

    flags = (f"--dataset={path}", f"--run_dir={run_dir}")
    with pytest.raises(Interrupted):
        run(import_replay, *flags, config_flag(tmp_path, config), stop=OnceSomeAreSaved())
    assert "Imported the remaining" in run(import_replay, *flags)
    with ReplayServer(run_dir / run_folder.CONFIG, run_dir=run_dir) as server:
        assert table_steps(server) == count - 1
    arrays = export(run_dir, tmp_path / "back.npz")
    assert (arrays["rewards"] == np.arange(count - 1)).all()
    going_on = ~arrays["terminals"][:-1]
    assert (arrays["next_observations"][:-1] == arrays["observations"][1:])[going_on].all()
    assert np.flatnonzero(arrays["unfinished"]).tolist() == [count - 2]


def test_every_flag_is_documented():
    manual = (ROOT / "docs/datasets.md").read_text()
    for module in (export_replay, import_replay):
        flags = cli.Flags()
        module.COMMAND.define(flags)
        assert [name for name in flags if f"`--{name}`" not in manual] == []
