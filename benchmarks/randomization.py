"""Parameters drawn once, against drawn again: `python -m benchmarks.randomization`."""

import statistics
import tempfile

from . import harness

_PARAMETERS = {
    "length": {"type": "uniform", "low": 0.05, "high": 3},
    "masspole": {"type": "uniform", "low": 0.05, "high": 2},
    "force_mag": {"type": "uniform", "low": 3, "high": 30},
}
_SEEDS = (0, 1, 2)


def returns(every: int | str, seed: int) -> tuple[float, float]:
    """At the end of training on two environments, and on 200 fresh draws."""
    config = {
        "env": {"id": "CartPole-v1", "randomize": {"parameters": _PARAMETERS, "every": every}},
        "agent": {"type": "ppo", "rollout_steps": 1024, "batch_size": 128, "learning_rate": 1e-3},
        "actors": {"count": 1, "envs_per_actor": 2},
        "learner": {"max_steps": 100_000},
    }
    with tempfile.TemporaryDirectory() as folder:
        harness.train(config, folder, f"--seed={seed}")
        return harness.metrics(folder)[-1]["mean_return"], harness.evaluate(folder, 200)


def main() -> None:
    rows = []
    for name, every in (("once", "never"), ("each episode", 1)):
        trained, fresh = zip(*(returns(every, seed) for seed in _SEEDS), strict=True)
        cells = (" / ".join(f"{value:.0f}" for value in values) for values in (trained, fresh))
        rows.append([name, *cells, f"{statistics.fmean(fresh):.0f}"])
    harness.print_table(("drawn", "in training, seeds 0 / 1 / 2", "on fresh draws", "mean"), rows)


if __name__ == "__main__":
    main()
