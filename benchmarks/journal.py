"""The journal beside Reverb's own checkpoint: `python -m benchmarks.journal`."""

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
from sluice_client.network import control
from sluice_client.network.connection import Connection
from sluice_client.waiting import Wait

from . import harness

_ROUNDS = flags.DEFINE_integer("rounds", 3, "How often each of Sluice's cases is measured.")
_REVERB_ROUNDS = flags.DEFINE_integer("reverb_rounds", 1, "How often Reverb's checkpoint is.")

_FLOATS, _ENVS = 1000, 10  # 4 kB a step, in numbers that do not compress.
_STEPS_PER_MB = 250

# Reverb restores before it listens. Both clocks start with the process, so they count imports.
_RESTORE = """
import sys, reverb
from replay_server.backend import listener, tables
from replay_server.entry import spec_for
from sluice_core.config.schema import Config
checkpointer = reverb.checkpointers.DefaultCheckpointer(sys.argv[1]).internal_checkpointer()
with listener.reserved_port() as port:
    server = reverb.pybind.Server(tables.build(spec_for(Config()), None), port, checkpointer)
listener.restrict(port, loopback_only=True)
table = reverb.Client(f"127.0.0.1:{port}").server_info(60)["training_table"]
assert table.current_size == int(sys.argv[2])
import os; os._exit(0)
"""


def write(address: str, megabytes: int) -> float:
    """The seconds from the first step until all of them are durable."""
    rng, middle, ones = np.random.default_rng(), np.ones(_ENVS, np.int32), np.ones(_ENVS, "f4")
    observations = rng.random((5000, _ENVS, _FLOATS), np.float32)[: megabytes * 25]
    began = time.perf_counter()
    with BlockObserver(address) as observer:
        for call in range(megabytes * _STEPS_PER_MB // _ENVS):
            observation = observations[call % len(observations)]
            observer(Trajectory(middle, observation, ones, (), middle, ones, ones))
    return time.perf_counter() - began


def measure(megabytes: int, folder: Path, *, with_reverb: bool) -> dict[str, list[float]]:
    config = {"replay": {"capacity_steps": megabytes * _STEPS_PER_MB}}
    found = collections.defaultdict(list)
    with harness.server(config, folder) as (address, _), Connection(address) as connection:
        write(address, megabytes)
        found["save"] = [write(address, megabytes // 100) for _ in range(_ROUNDS.value)]
        for _ in range(_REVERB_ROUNDS.value if with_reverb else 0):
            began = time.perf_counter()
            dump = Path(connection.checkpoint())
            found["reverb save"].append(time.perf_counter() - began)
        blocks = connection.tables()["training_table"].size
    os.sync()
    for _ in range(_ROUNDS.value):
        began = time.perf_counter()
        with harness.server(config, folder) as (address, pid), Connection(address) as connection:
            found["restore"].append(time.perf_counter() - began)
            found["memory"].append(psutil.Process(pid).memory_info().rss / 1e6)
            steps = control.await_server(connection, 10).table_steps["training_table"]
            if steps < config["replay"]["capacity_steps"]:
                raise AssertionError(f"Only {steps} steps were restored.")
    for _ in range(_ROUNDS.value if with_reverb else 0):
        began = time.perf_counter()
        with harness.process("-c", _RESTORE, str(dump.parent), str(blocks)) as child:
            if child.wait():
                raise AssertionError("Reverb did not restore its checkpoint.")
        found["reverb restore"].append(time.perf_counter() - began)
    if with_reverb:
        shutil.rmtree(dump.parent)
    return found


def collection_rate(folder: Path, *, save: bool) -> float:
    """Two actors on HalfCheetah, in a warm-up so long that the learner never slows them."""
    config = {
        "env": {"id": "HalfCheetah-v5"},
        "agent": {"type": "sac"},
        "replay": {"warmup_steps": 1_000_000, "save": save},
        "learner": {"max_steps": 2_000_000},
    }
    with harness.server(config, folder) as (address, _), harness.config_file(config) as path:
        client = f"--config={path}", f"--server_address={address}"
        with (
            harness.process("-m", "learner", *client, f"--run_dir={folder}"),
            harness.process("-m", "actors", *client),
            Connection(address) as connection,
        ):
            wait = Wait("the actors to start", timeout_seconds=120, quiet_seconds=60)
            while (first := control.await_server(connection, 10).total_steps) < 5000:
                wait.pause()
            time.sleep(seconds := 6.0)
            return (control.await_server(connection, 10).total_steps - first) / seconds


def main(_: list[str]) -> None:
    sizes = {}
    for megabytes in (200, 1000, 2000):
        with tempfile.TemporaryDirectory() as folder:
            sizes[megabytes] = measure(megabytes, Path(folder), with_reverb=megabytes == 2000)
    full, rows = sizes[2000], []
    for work in ("save", "restore"):
        ours, theirs = full[work], full[f"reverb {work}"]
        gain = [float(np.median(theirs)) / seconds for seconds in ours]
        rows.append(
            [work, harness.spread(theirs, 1), harness.spread(ours, 2), harness.spread(gain, 1)]
        )
    harness.print_table(
        ("2 GB, 1% new", "Reverb's checkpoint, s", "journal, s", "times as fast"), rows
    )
    harness.print_table(
        ("replay, MB", "restore, s", "server memory, MB"),
        [
            [mb, harness.spread(f["restore"], 1), harness.spread(f["memory"])]
            for mb, f in sizes.items()
        ],
    )
    rates: dict[bool, list[float]] = {False: [], True: []}
    for _round in range(_ROUNDS.value):
        for save, found in rates.items():
            with tempfile.TemporaryDirectory() as folder:
                found.append(collection_rate(Path(folder), save=save))
    share = harness.spread(harness.ratios(rates[True], rates[False]), 2)
    harness.print_table(
        ("steps/s without the journal", "with it", "ratio"),
        [[harness.spread(rates[False]), harness.spread(rates[True]), share]],
    )


if __name__ == "__main__":
    app.run(main)
