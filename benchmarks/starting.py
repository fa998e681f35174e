"""Measures how long `sluice train` takes to start PPO on HalfCheetah, and each role's memory."""

import tempfile
import time
from typing import NamedTuple

import psutil

from . import harness
from .results import Results
from .tables import Column, Table
from .trainers import ROLLOUT_STEPS


class _Start(NamedTuple):
    """The seconds until a run has trained on a rollout, and the memory of one process by role."""

    seconds: float
    megabytes_by_role: dict[str, float]


def measure(rounds: int, _seconds: float) -> Results:
    """Starts a new run in each round."""
    starts = [_measure_start() for _ in range(rounds)]
    duration = Table(
        "preset",
        [Column("until the first rollout is trained on, s", digits=1, axis="seconds to start")],
        {"`ppo_halfcheetah`": [[start.seconds for start in starts]]},
    )
    memory = Table(
        "role",
        [Column("memory of one process, MB", axis="resident memory, MB")],
        {
            f"`{role}`": [[start.megabytes_by_role[role] for start in starts]]
            for role in starts[0].megabytes_by_role
        },
    )
    return Results(tables=[duration, memory])


def _measure_start() -> _Start:
    with tempfile.TemporaryDirectory() as run_dir:
        flags = ("--config=ppo_halfcheetah", f"--run_dir={run_dir}")
        began = time.time()
        with harness.process("-m", "sluice", "train", *flags) as run:
            harness.await_steps(run, run_dir, 5 * ROLLOUT_STEPS)
            megabytes_by_role = {}
            for child in psutil.Process(run.pid).children():
                words = child.cmdline()
                role = words[words.index("-m") + 1]
                megabytes_by_role[role] = child.memory_info().rss / 1e6
            return _Start(harness.metrics(run_dir)[0]["time"] - began, megabytes_by_role)
