"""Times saving and restoring replay with Sluice's journal, beside Reverb's own checkpoint.

python -m benchmarks.journal
"""

import collections
import os
import shutil
import tempfile
import time
from pathlib import Path

import numpy as np
import psutil
from absl import app, flags
from tf_agents.trajectories import Trajectory

from sluice import BlockObserver
from sluice_client.network.connection import Connection
from sluice_client.waiting import Wait

from . import harness
from .results import Results, report
from .tables import Column, Table, ratios

_ROUNDS = flags.DEFINE_integer("rounds", 3, "How often each of Sluice's cases is measured.")
_REVERB_ROUNDS = flags.DEFINE_integer("reverb_rounds", 1, "How often Reverb's checkpoint is.")

_FLOATS = 1000  # 4 kB a step, in numbers that do not compress.
_STEPS_PER_MB = 250
_ENVS = 10
_DISTINCT_CALLS = 5000
_LARGEST_MB = 2000  # Reverb's checkpoint is measured only at this size.
_SIZES_MB = (200, 1000, _LARGEST_MB)
_STEPS_BEFORE_TIMING = 5000
_COLLECTION_SECONDS = 6.0
_AGAINST_REVERB_COLUMNS = (
    Column("Reverb's checkpoint, s", digits=1, axis="seconds"),
    Column("journal, s", digits=2, axis="seconds"),
    Column("times as fast", digits=1, axis="times as fast with the journal"),
)
_BY_SIZE_COLUMNS = (
    Column("restore, s", digits=1, axis="restore, s"),
    Column("server memory, MB", axis="server memory, MB"),
)
_COLLECTION_COLUMNS = (
    Column("without the journal", axis="steps/s"),
    Column("with it", axis="steps/s"),
    Column("ratio", digits=2),
)


def _seconds_to_write(address: str, megabytes: int) -> float:
    """Writes that much, and returns the seconds from the first step until all are durable."""
    calls = megabytes * _STEPS_PER_MB // _ENVS
    middle = np.ones(_ENVS, np.int32)
    ones = np.ones(_ENVS, np.float32)
    rng = np.random.default_rng()
    observations = rng.random((_DISTINCT_CALLS, _ENVS, _FLOATS), np.float32)[:calls]
    began = time.perf_counter()
    with BlockObserver(address) as observer:
        for call in range(calls):
            observation = observations[call % len(observations)]
            observer(Trajectory(middle, observation, ones, (), middle, ones, ones))
    return time.perf_counter() - began


def _measure(megabytes: int, run_dir: Path, *, with_reverb: bool) -> dict[str, list[float]]:
    """Fills replay of that size, and measures each round of saving 1% more and of restoring.

    The keys are "save", "restore" and "memory" and, if asked, "reverb save" and "reverb restore".
    """
    capacity_steps = megabytes * _STEPS_PER_MB
    config = {"replay": {"capacity_steps": capacity_steps}}
    measured: dict[str, list[float]] = collections.defaultdict(list)
    with harness.server(config, run_dir) as server, Connection(server.address) as connection:
        _seconds_to_write(server.address, megabytes)
        for _ in range(_ROUNDS.value):
            measured["save"].append(_seconds_to_write(server.address, megabytes // 100))
        if with_reverb:
            for _ in range(_REVERB_ROUNDS.value):
                began = time.perf_counter()
                checkpoint = Path(connection.checkpoint())
                measured["reverb save"].append(time.perf_counter() - began)
        blocks = connection.tables()["training_table"].size
    os.sync()
    for _ in range(_ROUNDS.value):
        began = time.perf_counter()
        with harness.server(config, run_dir) as server, Connection(server.address) as connection:
            measured["restore"].append(time.perf_counter() - began)
            measured["memory"].append(psutil.Process(server.pid).memory_info().rss / 1e6)
            steps = harness.server_state(connection).table_steps["training_table"]
            if steps < capacity_steps:
                raise AssertionError(f"Only {steps} steps were restored.")
    if with_reverb:
        for _ in range(_ROUNDS.value):
            measured["reverb restore"].append(_seconds_for_reverb_restore(checkpoint, blocks))
        shutil.rmtree(checkpoint.parent)
    return measured


def _seconds_for_reverb_restore(checkpoint: Path, expected_blocks: int) -> float:
    """As for the journal, the clock starts with the process, and so counts its imports."""
    began = time.perf_counter()
    arguments = (str(checkpoint.parent), str(expected_blocks))
    with harness.process("-m", "benchmarks.reverb_restore", *arguments) as child:
        if child.wait():
            raise AssertionError("Reverb did not restore its checkpoint.")
    return time.perf_counter() - began


def _collection_rate(run_dir: Path, *, save: bool) -> float:
    """The steps a second of two actors, in a warm-up so long that the learner never slows them."""
    config = {
        "env": {"id": "HalfCheetah-v5"},
        "agent": {"type": "sac"},
        "replay": {"warmup_steps": 1_000_000, "save": save},
        "learner": {"max_steps": 2_000_000},
    }
    with harness.server(config, run_dir) as server, harness.config_file(config) as path:
        client_flags = (f"--config={path}", f"--server_address={server.address}")
        with (
            harness.process("-m", "learner", *client_flags, f"--run_dir={run_dir}"),
            harness.process("-m", "actors", *client_flags),
            Connection(server.address) as connection,
        ):
            wait = Wait("the actors to start", timeout_seconds=120, quiet_seconds=60)
            while (first := harness.server_state(connection).total_steps) < _STEPS_BEFORE_TIMING:
                wait.pause()
            time.sleep(_COLLECTION_SECONDS)
            return (harness.server_state(connection).total_steps - first) / _COLLECTION_SECONDS


def _saving_and_restoring() -> list[Table]:
    by_size = {}
    for megabytes in _SIZES_MB:
        with tempfile.TemporaryDirectory() as run_dir:
            with_reverb = megabytes == _LARGEST_MB
            by_size[megabytes] = _measure(megabytes, Path(run_dir), with_reverb=with_reverb)
    against_reverb = {}
    for work in ("save", "restore"):
        ours = by_size[_LARGEST_MB][work]
        theirs = by_size[_LARGEST_MB][f"reverb {work}"]
        speed_ups = [float(np.median(theirs)) / seconds for seconds in ours]
        against_reverb[work] = [theirs, ours, speed_ups]
    restores = {
        f"{megabytes:,}": [measured["restore"], measured["memory"]]
        for megabytes, measured in by_size.items()
    }
    return [
        Table("2 GB, 1% new", _AGAINST_REVERB_COLUMNS, against_reverb),
        Table("replay, MB", _BY_SIZE_COLUMNS, restores),
    ]


def _cost_to_collection() -> Table:
    without_journal: list[float] = []
    with_journal: list[float] = []
    for _ in range(_ROUNDS.value):
        for save, rates in ((False, without_journal), (True, with_journal)):
            with tempfile.TemporaryDirectory() as run_dir:
                rates.append(_collection_rate(Path(run_dir), save=save))
    row = [without_journal, with_journal, ratios(with_journal, without_journal)]
    return Table("collecting", _COLLECTION_COLUMNS, {"steps/s": row})


def main(_: list[str]) -> None:
    """Measures the times to save and to restore, and then what the journal costs the actors."""
    report("journal", Results(tables=[*_saving_and_restoring(), _cost_to_collection()]))


if __name__ == "__main__":
    app.run(main)
