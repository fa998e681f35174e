"""Trains the preset `sac_hindsight`, and the same without hindsight, and evaluates both.

python -m benchmarks.hindsight [--seeds=0,1,2]
"""

import json
import tempfile
import time

from absl import app, flags

from . import harness
from .tables import print_table

_SEEDS = flags.DEFINE_list("seeds", "0,1,2", "The seeds to learn with.")

_CASES = {"with hindsight": [], "without": ["--set=replay.hindsight=none"]}
_EVALUATION_FLAGS = ("--episodes=200", "--seed=1000", "--json")  # No run has used these seeds.


def _measure(seed: str, case_flags: list[str]) -> list[str]:
    """Returns the last policy's success rate and mean return, and the seconds of training."""
    with tempfile.TemporaryDirectory() as folder:
        run_dir = f"--run_dir={folder}"
        began = time.monotonic()
        harness.sluice("train", "--config=sac_hindsight", run_dir, f"--seed={seed}", *case_flags)
        seconds = time.monotonic() - began
        scores = json.loads(harness.sluice("eval", run_dir, *_EVALUATION_FLAGS))
    return [f"{scores['success_rate']:.2f}", f"{scores['mean_return']:.1f}", f"{seconds:.0f}"]


def main(_arguments: list[str]) -> None:
    """Prints a row for each run."""
    rows = [
        [case, seed, *_measure(seed, case_flags)]
        for case, case_flags in _CASES.items()
        for seed in _SEEDS.value
    ]
    print_table(("SAC", "seed", "success rate", "mean return", "seconds to train"), rows)


if __name__ == "__main__":
    app.run(main)
