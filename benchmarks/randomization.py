"""Compares drawing CartPole's physical parameters once with drawing them for every episode.

python -m benchmarks.randomization
"""

import statistics
import tempfile
from collections.abc import Sequence

from . import harness
from .tables import print_table

_PARAMETERS = {
    "length": {"type": "uniform", "low": 0.05, "high": 3},
    "masspole": {"type": "uniform", "low": 0.05, "high": 2},
    "force_mag": {"type": "uniform", "low": 3, "high": 30},
}
_WAYS_OF_DRAWING: dict[str, int | str] = {"once": "never", "each episode": 1}
_SEEDS = (0, 1, 2)
_FRESH_DRAWS = 200


def _train_and_evaluate(every: int | str, seed: int) -> tuple[float, float]:
    """The mean return at the end of training on two environments, and then on fresh draws."""
    config = {
        "env": {"id": "CartPole-v1", "randomize": {"parameters": _PARAMETERS, "every": every}},
        "agent": {"type": "ppo", "rollout_steps": 1024, "batch_size": 128, "learning_rate": 1e-3},
        "actors": {"count": 1, "envs_per_actor": 2},
        "learner": {"max_steps": 100_000},
    }
    with tempfile.TemporaryDirectory() as run_dir:
        harness.train(config, run_dir, f"--seed={seed}")
        return harness.metrics(run_dir)[-1]["mean_return"], harness.evaluate(run_dir, _FRESH_DRAWS)


def _each_seed(returns: Sequence[float]) -> str:
    return " / ".join(f"{value:.0f}" for value in returns)


def main() -> None:
    """Prints each seed's return in training and on fresh draws, for both ways of drawing."""
    rows = []
    for name, every in _WAYS_OF_DRAWING.items():
        results = [_train_and_evaluate(every, seed) for seed in _SEEDS]
        trained, fresh = zip(*results, strict=True)
        mean = f"{statistics.fmean(fresh):.0f}"
        rows.append([name, _each_seed(trained), _each_seed(fresh), mean])
    print_table(("drawn", "in training, seeds 0 / 1 / 2", "on fresh draws", "mean"), rows)


if __name__ == "__main__":
    main()
