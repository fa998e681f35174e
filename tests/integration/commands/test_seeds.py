"""`sluice train --seeds`, as a user runs it."""

import os
import signal

from sluice_client.wire.tuning import Tuning
from sluice_core.config import loader
from sluice_core.runs import locks, saved_tuning
from tests.support.processes import config_flag, fingerprint, finished, metrics, sluice, tiny


def intervals(run_dir):
    return {line["flush_interval"] for line in metrics(run_dir, "flush_intervals.jsonl")}


def test_seeds_are_stopped_and_resumed_each_with_its_own_tuning(tmp_path, run_dir):
    folder = f"--run_dir={run_dir}"
    config = config_flag(tmp_path, tiny("ppo", learner__max_steps=96))
    with sluice("train", folder, config, "--seeds=3,1") as train:
        train.says("Seed 1 (2 of 2)")
        os.killpg(train.pid, signal.SIGINT)
        assert train.wait() == 130 and "finished: 3; still to train: 1." in train.output
    trained = fingerprint(run_dir / "seed-3")

    saved_tuning.save(run_dir / "seed-1", Tuning(1, 7), configured=100)
    finished("train", folder).succeeds()
    for seed in (1, 3):
        assert loader.load(run_dir / f"seed-{seed}/resolved_config.yaml").seed == seed
        assert metrics(run_dir / f"seed-{seed}")[-1]["env_steps"] == 96
    assert (intervals(run_dir / "seed-1"), intervals(run_dir / "seed-3")) == ({7}, {100})

    finished("train", folder, "--flush_interval=100").succeeds()
    assert not (run_dir / "seed-1/tuning.json").exists()

    with locks.locked(run_dir / "seed-1/train.lock", "test"):
        assert finished("train", folder, "--seeds=3,1", "--fresh").wait() == 2
    assert fingerprint(run_dir / "seed-3") == trained


def test_seeds_do_not_mix_with_a_single_seed_or_a_single_run(tmp_path):
    flags = "--config=ppo_cartpole", f"--run_dir={tmp_path}", "--seeds=0,1"
    (tmp_path / "resolved_config.yaml").touch()
    for extra, problem in ((["--seed=1"], "drop --seed"), ([], "holds a single run")):
        train = finished("train", *flags, *extra)
        assert train.wait() == 2 and problem in train.output
    assert len(list(tmp_path.iterdir())) == 1
