"""Tests whether PPO learns less after a resume: `python -m benchmarks.resume`.

Each seed gives five pairs of continuations from a common checkpoint, of which one is unbroken and
the other resumed. A seed takes three minutes. One whose result is in the folder is not trained
again, so the command can be stopped and repeated.
"""

import sys
from pathlib import Path

import msgspec
import numpy as np
from absl import app, flags

from . import resume_pairs
from .resume_pairs import Pair
from .tables import print_table

_HEADER = ("return of", "steps after", "unbroken", "resumed", "difference", "95% interval")

_SEEDS = flags.DEFINE_list("seeds", [str(seed) for seed in range(10, 26)], "The seeds to train.")
_FOLDER = flags.DEFINE_string("folder", "runs/resume", "Where runs and results are kept.")


def _pairs_of(seed: int, folder: Path) -> list[Pair]:
    """Reads a seed's pairs, and trains them first if the folder lacks them."""
    path = folder / f"hopper_pairs-{seed}.json"
    if not path.exists():
        print(f"Training the pairs of seed {seed}.", file=sys.stderr, flush=True)
        pairs = resume_pairs.train_pairs(path.with_suffix(""), seed)
        path.write_bytes(msgspec.json.encode(pairs))
    return msgspec.json.decode(path.read_bytes(), type=list[Pair])


def mean_interval(values: np.ndarray) -> tuple[float, float]:
    """Returns Student's 95% confidence interval for the mean of two or more independent values."""
    # NumPy can draw from Student's distribution, but has no function for its quantiles.
    draws = np.random.default_rng(0).standard_t(len(values) - 1, size=1_000_000)
    standard_error = values.std(ddof=1) / len(values) ** 0.5
    margin = np.quantile(np.abs(draws), 0.95) * standard_error
    return values.mean() - margin, values.mean() + margin


def table_rows(pairs_by_seed: list[list[Pair]], measure: str) -> list[list[str]]:
    """Compares the continuations by one field of `Continuation`, at each of `STEPS_AFTER`.

    The pairs of one seed share a run and are not independent, so each seed counts as one value.
    """
    unbroken = [[getattr(pair.unbroken, measure) for pair in pairs] for pairs in pairs_by_seed]
    resumed = [[getattr(pair.resumed, measure) for pair in pairs] for pairs in pairs_by_seed]
    unbroken_means = np.mean(unbroken, axis=1)  # [seeds, steps after]
    resumed_means = np.mean(resumed, axis=1)
    rows = []
    for index, steps_after in enumerate(resume_pairs.STEPS_AFTER):
        differences = resumed_means[:, index] - unbroken_means[:, index]
        low, high = mean_interval(differences)
        rows.append(
            [
                f"the {measure}",
                f"{steps_after:,}",
                f"{unbroken_means[:, index].mean():,.0f}",
                f"{resumed_means[:, index].mean():,.0f}",
                f"{differences.mean():+,.0f}",
                f"{low:+,.0f} to {high:+,.0f}",
            ]
        )
    return rows


def main(_: list[str]) -> None:
    """Trains what is missing, and prints the table."""
    folder = Path(_FOLDER.value)
    folder.mkdir(parents=True, exist_ok=True)
    pairs_by_seed = [_pairs_of(int(seed), folder) for seed in _SEEDS.value]
    rows = table_rows(pairs_by_seed, "policy") + table_rows(pairs_by_seed, "curve")
    print_table(_HEADER, rows)


if __name__ == "__main__":
    flags.register_validator("seeds", lambda seeds: len(seeds) > 1, "An interval needs two seeds.")
    app.run(main)
