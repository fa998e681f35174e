"""The curve across a real resume, over many seeds: `python -m tests.support.resume_dip [SEEDS]`."""

import sys
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.harness import print_table
from tests.support import processes
from tests.support.in_process import train
from tests.support.processes import tiny

BEFORE, AFTER = 8000, (1000, 4000, 10_000, 20_000)


def curves(folder, seed):
    """Sluice's curve, and the mean of the latest 20 episodes, at the stop and after it."""
    config = tiny(
        "sac", env={"id": "tests.toy_envs:ShortOrLong-v0"}, seed=seed, agent__learning_rate=1e-30,
        agent__steps_per_update=200, agent__updates_per_publish=1, learner__log_interval=250,
    )  # fmt: skip
    for envs, steps in ((2, BEFORE), (16, BEFORE + AFTER[-1])):
        config["actors"]["envs_per_actor"], config["learner"]["max_steps"] = envs, steps
        train(folder, config)
    lines, messages = processes.metrics(folder), processes.journaled(folder)
    reached = np.cumsum([message.steps for message in messages])
    for steps in (BEFORE, *(BEFORE + more for more in AFTER)):
        line = next(line for line in lines if line["env_steps"] >= steps)
        sent = messages[: np.searchsorted(reached, line["env_steps"]) + 1]
        ended = [episode.total_reward for m in sent for episode in m.header.episodes]
        yield line["mean_return"], np.mean(ended[-20:])


def main(seeds=30):
    with tempfile.TemporaryDirectory() as folder:
        found = np.array([list(curves(Path(folder) / str(s), s)) for s in range(int(seeds))])
    means, errors = found.mean(axis=0), found.std(axis=0, ddof=1) / len(found) ** 0.5
    rows = [
        [name, *(f"{m:.0f} ± {e:.0f}" for m, e in zip(means[:, i], errors[:, i], strict=True))]
        for i, name in enumerate(("Sluice's curve", "the latest 20 episodes to end"))
    ]
    print_table(("", "at the stop", *(f"{more:,} steps on" for more in AFTER)), rows)


if __name__ == "__main__":
    main(*sys.argv[1:])
