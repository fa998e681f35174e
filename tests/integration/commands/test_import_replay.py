"""`sluice import-replay` into a folder and into a live server."""

import threading

import minari
import numpy as np
import pytest
from gymnasium import spaces
from minari.data_collector import EpisodeBuffer

from sluice import ReplayServer
from sluice.commands import import_replay
from sluice_client.errors import ConfigError, Interrupted
from sluice_core.runs import run_folder
from tests import toy_envs
from tests.support import processes
from tests.support.datasets import (
    OBSERVATIONS,
    PICTURES,
    SAVED_RUN,
    by_hand,
    export,
    import_into,
    outline,
    run_command,
    sampled,
    save_npz,
)
from tests.support.processes import (
    config_flag,
    finished,
    journaled,
    tiny,
)


def table_steps(server):
    return processes.states(server.address)[0].table_steps["training_table"]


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
    import_into(save_npz(tmp_path, by_hand(**changes)), run_dir)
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
            observations=frames,
            actions=[np.array(0.1), np.array(-0.1)],
            rewards=[1, 2],
            terminations=[False, ended],
            truncations=[False, not ended],
        )
        for ended in (True, False)
    ]
    with pytest.warns(UserWarning):
        dataset = minari.create_dataset_from_buffers(
            "theirs-v0",
            buffers,
            observation_space=space,
            action_space=toy_envs.ACTION_SPACES["scalar"],
        )
    with pytest.raises(ConfigError, match="no array episode_0/observations/channel"):
        import_into("theirs-v0", run_dir, sampled("pictures", "scalar"))
    import_into("theirs-v0", run_dir, sampled("theirs", "scalar"))
    arrays = export(run_dir, tmp_path / "back.npz")
    assert arrays["terminals"].tolist() == [0, 1, 0, 0] and arrays["timeouts"][3]
    assert arrays["rewards"].tolist() == [1, 2, 1, 2] and not arrays["unfinished"].any()
    assert (arrays["next_observations/colour"][:2] == dataset[0].observations["colour"][1:]).all()
    assert arrays["observations/grid"].shape == (4, 7, 7, 3)


def test_a_live_server_takes_a_dataset_once_in_whichever_format(tmp_path, run_dir, caplog):
    config = tiny("sac", replay__capacity_steps=1000)
    for name in ("steps.npz", "steps"):
        export(SAVED_RUN, tmp_path / name)
    with ReplayServer(config, run_dir=run_dir) as server:
        flags = (f"--server_address={server.address}", config_flag(tmp_path, config))
        finished("import-replay", f"--dataset={tmp_path}/steps.npz", *flags).succeeds()
        assert table_steps(server) == 400
        assert "imported before" in run_command(
            import_replay, f"--dataset={tmp_path}/steps", *flags
        )
        assert table_steps(server) == 400
        assert not any(w.alive for w in processes.states(server.address)[0].writers.values())
        run_command(import_replay, f"--dataset={tmp_path}/steps", "--again", *flags)
        assert table_steps(server) == 800 and "capacity_steps" not in caplog.text
        run_command(import_replay, f"--dataset={save_npz(tmp_path, by_hand(300))}", *flags)
        assert "the oldest of the 800 steps" in caplog.text
        run_command(import_replay, f"--dataset={save_npz(tmp_path, by_hand(3000))}", *flags)
        assert "3,000 steps and replay.capacity_steps is 1,000" in caplog.text
        with pytest.raises(ConfigError, match=r"env\.kwargs is"):
            run_command(
                import_replay, f"--dataset={tmp_path}/steps", *flags, "--set=env.kwargs.length=4"
            )
        with pytest.raises(ConfigError, match="give --server_address"):
            import_into(tmp_path / "steps", run_dir)
    assert "imported before" in import_into(
        tmp_path / "steps", run_dir, config
    )  # Though it was evicted.


def test_an_interrupted_import_carries_on_and_a_later_server_starts_with_it(tmp_path, run_dir):
    config = tiny("sac", replay__capacity_steps=10**6)
    count = 300_000
    path = save_npz(tmp_path, by_hand(count, next_observations=None, timeouts=None))

    class OnceSomeAreSaved(threading.Event):
        def is_set(self):
            return any(p.stat().st_size for p in run_dir.glob("replay/journal/*.segment"))

    flags = (f"--dataset={path}", f"--run_dir={run_dir}")
    with pytest.raises(Interrupted):
        run_command(import_replay, *flags, config_flag(tmp_path, config), stop=OnceSomeAreSaved())
    assert "Imported the remaining" in run_command(import_replay, *flags)
    with ReplayServer(run_dir / run_folder.CONFIG, run_dir=run_dir) as server:
        assert table_steps(server) == count - 1
    arrays = export(run_dir, tmp_path / "back.npz")
    assert (arrays["rewards"] == np.arange(count - 1)).all()
    going_on = ~arrays["terminals"][:-1]
    assert (arrays["next_observations"][:-1] == arrays["observations"][1:])[going_on].all()
    assert np.flatnonzero(arrays["unfinished"]).tolist() == [count - 2]


def test_an_import_into_a_folder_prints_none_of_reverbs_lines(tmp_path, run_dir):
    flags = (f"--dataset={save_npz(tmp_path, by_hand(30))}", f"--run_dir={run_dir}")
    output = finished("import-replay", config_flag(tmp_path, tiny("sac")), *flags).succeeds().output
    assert "Imported 30 steps" in output
    assert "[reverb/" not in output
