"""Measures the training curve across a real resume, beside a plain mean of the latest episodes.

As a program: `python -m tests.support.resume_dip [SEEDS]`. The agent does not learn, so any change
in either is an artefact of how the mean is taken.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.tables import print_table
from tests.support import processes
from tests.support.in_process import train
from tests.support.processes import tiny

STEPS_BEFORE = 8000
STEPS_AFTER = (1000, 4000, 10_000, 20_000)
MEASURES = ("Sluice's curve", "the latest 20 episodes to end")


def measure(folder, seed):
    """Yields both measures at the stop, and at each of `STEPS_AFTER` it."""
    config = tiny(
        "sac",
        env={"id": "tests.toy_envs:ShortOrLong-v0"},
        seed=seed,
        agent__learning_rate=1e-30,
        agent__steps_per_update=200,
        agent__updates_per_publish=1,
        learner__log_interval=250,
    )
    for envs, max_steps in ((2, STEPS_BEFORE), (16, STEPS_BEFORE + STEPS_AFTER[-1])):
        config["actors"]["envs_per_actor"] = envs
        config["learner"]["max_steps"] = max_steps
        train(folder, config)
    lines = processes.metrics(folder)
    messages = processes.journaled(folder)
    steps_sent = np.cumsum([message.steps for message in messages])
    for steps_after in (0, *STEPS_AFTER):
        line = next(line for line in lines if line["env_steps"] >= STEPS_BEFORE + steps_after)
        sent = messages[: np.searchsorted(steps_sent, line["env_steps"]) + 1]
        returns = [episode.total_reward for message in sent for episode in message.header.episodes]
        yield line["mean_return"], np.mean(returns[-20:])


def main(seeds=30):
    """Prints each measure's mean and standard error over that many seeds."""
    with tempfile.TemporaryDirectory() as folder:
        runs = [list(measure(Path(folder) / str(seed), seed)) for seed in range(int(seeds))]
    means = np.mean(runs, axis=0).T  # [measure, point]
    errors = np.std(runs, axis=0, ddof=1).T / len(runs) ** 0.5
    rows = []
    for index, name in enumerate(MEASURES):
        points = zip(means[index], errors[index], strict=True)
        rows.append([name, *(f"{mean:.0f} ± {error:.0f}" for mean, error in points)])
    print_table(("", "at the stop", *(f"{steps:,} steps on" for steps in STEPS_AFTER)), rows)


if __name__ == "__main__":
    main(*sys.argv[1:])
