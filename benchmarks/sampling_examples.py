"""Runs the examples of priorities, hindsight and burn-in with their controls, and prints tables.

The examples need PyTorch and Gymnasium, so they run in the environment of `scripts/test-adapters`.
"""

import argparse
import re
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML

from . import harness, peers
from .tables import print_table

_ROOT = Path(__file__).resolve().parents[1]
_EXAMPLES = _ROOT / "examples"
_PYTHON = _ROOT / ".venv-adapters/bin/python"
_SEEDS = (0, 1, 2)
_SOLVED_SUCCESS_RATE = 0.95
_SOLVED_RETURN = 9.5  # Of 10.

# The flags of each way to run an example, by the name of its row in the table.
Variants = dict[str, list[str]]
Rows = list[list[str]]


def blind_cliffwalk(seeds: Sequence[int]) -> Rows:
    """Returns the updates that each seed needs with priorities, with cpprb's and with none."""
    variants = {"Sluice, prioritized": [], "Sluice, uniform": ["--uniform"]}
    rows = []
    for name, outputs in _run("blind_cliffwalk", variants, seeds).items():
        counts = [re.findall(r"learned in (\d+) updates", output)[-1] for output in outputs]
        rows.append([name, *(f"{int(count):,}" for count in counts)])

    exponent = _config("blind_cliffwalk")["replay"]["buffers"]["cliffwalk"]["priority_exponent"]
    reports = [peers.run("cpprb_cliffwalk", seed, exponent)[-1] for seed in seeds]
    rows.append(["cpprb, prioritized", *(f"{report['updates']:,}" for report in reports)])
    return rows


def bit_flipping(seeds: Sequence[int]) -> Rows:
    """Returns each seed's success rate with hindsight and without."""
    variants = {"With hindsight": [], "Without": ["--no_hindsight"]}
    return _score_rows(_run("bit_flipping", variants, seeds), _SOLVED_SUCCESS_RATE)


def recurrent_dqn(seeds: Sequence[int]) -> Rows:
    """Returns each seed's mean return with a memory and a burn-in, and with either taken away."""
    variants = {
        "Recurrent, with burn-in": [],
        "Recurrent, without burn-in": ["--burn_in=0"],
        "Feed-forward": ["--feed_forward"],
    }
    return _score_rows(_run("recurrent_dqn", variants, seeds), _SOLVED_RETURN)


def _config(example: str) -> dict[str, Any]:
    return YAML(typ="safe").load(_EXAMPLES / f"{example}.yaml")


def _run(example: str, variants: Variants, seeds: Sequence[int]) -> dict[str, list[str]]:
    """Runs an example against its server, and returns what each variant printed for each seed."""
    outputs: dict[str, list[str]] = {name: [] for name in variants}
    with harness.server(_config(example)) as server:
        for name, flags in variants.items():
            for seed in seeds:
                print(f"{example}: {name}, seed {seed}", file=sys.stderr)
                script = _EXAMPLES / f"{example}.py"
                command = [_PYTHON, script, server.address, f"--seed={seed}", *flags]
                done = subprocess.run(command, capture_output=True, text=True)
                if done.returncode:
                    sys.exit(done.stderr)
                outputs[name].append(done.stdout)
    return outputs


def _score_rows(outputs: dict[str, list[str]], solved_score: float) -> Rows:
    return [
        [name, *(_describe_scores(output, solved_score) for output in seed_outputs)]
        for name, seed_outputs in outputs.items()
    ]


def _describe_scores(output: str, solved_score: float) -> str:
    """Gives a run's final score, and the first evaluation at which the task was solved, if any."""
    evaluations = re.findall(r"update (\d+): .* (\S+)", output)
    _, final_score = evaluations[-1]
    for update, score in evaluations:
        if float(score) >= solved_score:
            return f"{final_score}, solved at update {int(update):,}"
    return f"{final_score}, never solved"


_TABLES = {
    "blind_cliffwalk": ("updates to learn the values", blind_cliffwalk),
    "bit_flipping": ("final success rate", bit_flipping),
    "recurrent_dqn": ("final mean return, of 10", recurrent_dqn),
}


def main() -> None:
    """Prints a table for each example."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=_TABLES, default=list(_TABLES))
    parser.add_argument("--seeds", nargs="+", type=int, default=_SEEDS)
    flags = parser.parse_args()
    if not _PYTHON.exists():
        sys.exit(f"There is no {_PYTHON}. Make it with `scripts/test-adapters --collect-only`.")
    for example in flags.only:
        figure, measure = _TABLES[example]
        print_table([figure, *(f"seed {seed}" for seed in flags.seeds)], measure(flags.seeds))


if __name__ == "__main__":
    main()
