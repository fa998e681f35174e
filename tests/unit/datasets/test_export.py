"""Exporting journals that were written by the test, and so need no server."""

import re
import shutil

import numpy as np
import pytest

from sluice_client.errors import ConfigError
from sluice_core.runs import run_folder
from tests.support.datasets import (
    SAVED_RUN,
    export,
    numbered,
    outline,
    sampled,
    write_journal,
)
from tests.support.processes import (
    tiny,
)


def test_minari_recovers_the_environment(tmp_path, run_dir):
    write_journal(
        run_dir, tiny("sac", env={"id": "Pendulum-v1", "max_episode_steps": 9}), "rs", numbered
    )
    dataset = export(run_dir, tmp_path / "steps")
    with dataset.recover_environment() as env:
        assert env.observation_space == dataset.observation_space
        assert env.spec.max_episode_steps == 9


def test_gaps_damage_and_eviction_never_join_unrelated_rows(tmp_path, run_dir, caplog):
    calls = ["sr", "ss", "Tx", "rs", "ss", "ss", "ss", "s.", "sT", "sr", "rs", "sL"]
    write_journal(run_dir, tiny("sac"), calls, numbered, calls_a_message=1)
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
        write_journal(tmp_path / name, tiny("sac"), calls, numbered)
    arrays = export(f"{tmp_path}/a,{tmp_path}/b", tmp_path / "steps.npz")
    assert outline(arrays) == "0>1LU 2>3? 3>4T"
    write_journal(tmp_path / "c", sampled("scalar", "scalar"), "rs", len)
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
