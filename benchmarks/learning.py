"""The learning table and its curves: `python -m benchmarks.learning`. It takes hours.

A run whose result is in the folder is not made again, so the command can be stopped and repeated.
"""

import dataclasses
import functools
import json
import statistics
import sys
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from absl import app, flags

from . import harness, learning_runs
from .learning_runs import Result

# Each panel of the plot, with its cases and the published return to beat.
_PANELS = {
    "PPO, HalfCheetah-v5": (("ppo_halfcheetah",), 1443),
    "PPO, Hopper-v5": (("ppo_hopper",), 2383),
    "PPO, Walker2d-v5": (("ppo_walker2d",), 2288),
    "SAC, HalfCheetah-v5": (("sac_100k", "sb3_sac_100k"), None),
    "PPO on Hopper, 1 and 8 actors": (("hopper_1_actor", "hopper_8_actors"), None),
    "PPO on Hopper, killed five times": (("hopper_1_actor", "hopper_killed"), None),
}
_ALL = [*dict.fromkeys(case for cases, _ in _PANELS.values() for case in cases)]

_CASES = flags.DEFINE_list(
    "cases", [*_ALL, "ppo_cartpole", "dqn_cartpole", "sac_pendulum"], "Presets, or other cases."
)
_SEEDS = flags.DEFINE_list("seeds", "0,1,2", "The seeds to train each with.")
_FOLDER = flags.DEFINE_string("folder", "runs/learning", "Where runs and results are kept.")
_PLOT = flags.DEFINE_string("plot", None, "Where to save the curves.")


def complete(case: str, seed: int, folder: Path) -> None:
    if not (path := folder / f"{case}-{seed}.json").exists():
        print(f"Training {case} with seed {seed}.", file=sys.stderr, flush=True)
        train = learning_runs.CASES.get(case, functools.partial(learning_runs.train, case))
        result = train(folder=path.with_suffix(""), seed=seed)
        path.write_text(json.dumps(dataclasses.asdict(result)))


def results(case: str, folder: Path) -> dict[int, Result]:
    """Of every seed that has been run."""
    paths = {int(path.stem.rpartition("-")[2]): path for path in folder.glob(f"{case}-*.json")}
    return {seed: Result(**json.loads(paths[seed].read_text())) for seed in sorted(paths)}


def _mean_from(result: Result, share: float) -> float:
    steps = np.array(result.steps)
    return float(np.mean(np.array(result.returns)[steps >= share * steps[-1]]))


def _row(case: str, runs: dict[int, Result]) -> list[str]:
    def each(values: list[float]) -> str:
        listed = " / ".join(f"{value:,.0f}" for value in values)
        if len(values) == 1:
            return listed
        error = statistics.stdev(values) / len(values) ** 0.5
        return f"**{statistics.mean(values):,.0f}** ± {error:,.0f} ({listed})"

    return [
        case,
        f"{round(max(run.steps[-1] for run in runs.values()), -3):,}",
        ", ".join(map(str, runs)),
        each([_mean_from(run, 0.0) for run in runs.values()]),
        each([_mean_from(run, 0.95) for run in runs.values()]),
        each([run.evaluated for run in runs.values()]),
    ]


def plot(folder: Path, path: str) -> None:
    figure, grid = plt.subplots(2, 3, figsize=(12, 6.5), layout="constrained")
    for axes, (title, (cases, mark)) in zip(grid.flat, _PANELS.items(), strict=True):
        for colour, case in enumerate(cases):
            for place, run in enumerate(results(case, folder).values()):
                thousands, label = np.array(run.steps) / 1000, None if place else case
                axes.plot(thousands, run.returns, f"C{colour}", linewidth=1, alpha=0.8, label=label)
        if mark is not None:
            axes.axhline(mark, color="0.3", linestyle="--", linewidth=1, label="CleanRL at 1M, v4")
        axes.set(title=title, xlabel="thousands of steps", ylabel="training return")
        axes.grid(alpha=0.3)
        axes.legend(frameon=False, fontsize="small", loc="best")
    figure.savefig(path, dpi=90)


def main(_: list[str]) -> None:
    folder = Path(_FOLDER.value)
    folder.mkdir(parents=True, exist_ok=True)
    for seed in map(int, _SEEDS.value):
        for case in _CASES.value:
            complete(case, seed, folder)
    header = ("case", "steps", "seeds", "training, whole run", "training, last 5%", "evaluated")
    found = {case: results(case, folder) for case in _CASES.value}
    harness.print_table(header, [_row(case, runs) for case, runs in found.items() if runs])
    if _PLOT.value:
        plot(folder, _PLOT.value)


if __name__ == "__main__":
    app.run(main)
