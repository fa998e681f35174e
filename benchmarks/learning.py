"""Trains the runs of the learning table, and prints it: `python -m benchmarks.learning`.

It takes hours. A run whose result is in the folder is not made again, so the command can be
stopped and repeated.
"""

import dataclasses
import functools
import json
import statistics
import sys
from pathlib import Path
from typing import NamedTuple

import matplotlib.pyplot as plt
import numpy as np
from absl import app, flags

from . import learning_runs
from .learning_runs import Result
from .tables import print_table


class _Panel(NamedTuple):
    """One part of the plot."""

    title: str
    cases: tuple[str, ...]
    published_return: float | None = None  # CleanRL's, which is the one to beat.


_PANELS = (
    _Panel("PPO, HalfCheetah-v5", ("ppo_halfcheetah",), published_return=1443),
    _Panel("PPO, Hopper-v5", ("ppo_hopper",), published_return=2383),
    _Panel("PPO, Walker2d-v5", ("ppo_walker2d",), published_return=2288),
    _Panel("SAC, HalfCheetah-v5", ("sac_halfcheetah",), published_return=9635),
    _Panel("PPO on Hopper, 1 and 8 actors", ("hopper_1_actor", "hopper_8_actors")),
    _Panel("PPO on Hopper, killed five times", ("hopper_1_actor", "hopper_killed")),
)
_PLOTTED_CASES = list(dict.fromkeys(case for panel in _PANELS for case in panel.cases))
_OTHER_CASES = ("sac_100k", "sb3_sac_100k", "ppo_cartpole", "dqn_cartpole", "sac_pendulum")
_ALL_CASES = [*_PLOTTED_CASES, *_OTHER_CASES]

_CASES = flags.DEFINE_list("cases", _ALL_CASES, "Presets, or other cases.")
_SEEDS = flags.DEFINE_list("seeds", "0,1,2", "The seeds to train each with.")
_FOLDER = flags.DEFINE_string("folder", "runs/learning", "Where runs and results are kept.")
_PLOT = flags.DEFINE_string("plot", None, "Where to save the curves.")


def _train_unless_done(case: str, seed: int, folder: Path) -> None:
    path = folder / f"{case}-{seed}.json"
    if path.exists():
        return
    print(f"Training {case} with seed {seed}.", file=sys.stderr, flush=True)
    train = learning_runs.CASES.get(case, functools.partial(learning_runs.train, case))
    result = train(folder=path.with_suffix(""), seed=seed)
    path.write_text(json.dumps(dataclasses.asdict(result)))


def _results_by_seed(case: str, folder: Path) -> dict[int, Result]:
    """The results of every seed that has ever been run, whether or not `--seeds` names it."""
    paths = {int(path.stem.rpartition("-")[2]): path for path in folder.glob(f"{case}-*.json")}
    return {seed: Result(**json.loads(paths[seed].read_text())) for seed in sorted(paths)}


def _mean_return_after(result: Result, share: float) -> float:
    """The mean of the training curve, from that share of the run's steps to its end."""
    steps = np.array(result.steps)
    return float(np.mean(np.array(result.returns)[steps >= share * steps[-1]]))


def _over_seeds(values: list[float]) -> str:
    """The mean and its standard error, and then each seed's value."""
    listed = " / ".join(f"{value:,.0f}" for value in values)
    if len(values) == 1:
        return listed
    error = statistics.stdev(values) / len(values) ** 0.5
    return f"**{statistics.mean(values):,.0f}** ± {error:,.0f} ({listed})"


def _table_row(case: str, results_by_seed: dict[int, Result]) -> list[str]:
    results = results_by_seed.values()
    steps = max(result.steps[-1] for result in results)
    return [
        case,
        f"{round(steps, -3):,}",
        ", ".join(map(str, results_by_seed)),
        _over_seeds([_mean_return_after(result, 0.0) for result in results]),
        _over_seeds([_mean_return_after(result, 0.95) for result in results]),
        _over_seeds([result.evaluated for result in results]),
    ]


def _plot(folder: Path, path: str) -> None:
    figure, grid = plt.subplots(2, 3, figsize=(12, 6.5), layout="constrained")
    for axes, panel in zip(grid.flat, _PANELS, strict=True):
        for colour, case in enumerate(panel.cases):
            for number, result in enumerate(_results_by_seed(case, folder).values()):
                axes.plot(
                    np.array(result.steps) / 1000,
                    result.returns,
                    f"C{colour}",
                    linewidth=1,
                    alpha=0.8,
                    label=case if number == 0 else None,
                )
        if panel.published_return is not None:
            axes.axhline(
                panel.published_return,
                color="0.3",
                linestyle="--",
                linewidth=1,
                label="CleanRL at 1M",
            )
        axes.set(title=panel.title, xlabel="thousands of steps", ylabel="training return")
        axes.grid(alpha=0.3)
        axes.legend(frameon=False, fontsize="small", loc="best")
    figure.savefig(path, dpi=90)


def main(_: list[str]) -> None:
    """Trains what is missing, prints the table, and saves the plot if it is asked for."""
    folder = Path(_FOLDER.value)
    folder.mkdir(parents=True, exist_ok=True)
    for seed in map(int, _SEEDS.value):
        for case in _CASES.value:
            _train_unless_done(case, seed, folder)
    header = ("case", "steps", "seeds", "training, whole run", "training, last 5%", "evaluated")
    by_case = {case: _results_by_seed(case, folder) for case in _CASES.value}
    print_table(header, [_table_row(case, results) for case, results in by_case.items() if results])
    if _PLOT.value:
        _plot(folder, _PLOT.value)


if __name__ == "__main__":
    app.run(main)
