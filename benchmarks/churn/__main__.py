"""Tries a server's limits under a memory cap, and prints a table for each trial.

python -m benchmarks.churn huge crowd dying brief
"""

import argparse
import tempfile
from contextlib import AbstractContextManager
from pathlib import Path

from sluice_client.errors import SluiceError

from ..tables import print_table
from . import trials
from .capped_server import LIMITS, CappedServer, ServerDied, capped_server


def _parse_flags() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("trials", nargs="+", choices=["huge", "crowd", "dying", "brief"])
    parser.add_argument("--cap_gb", type=float, default=3.5)
    parser.add_argument("--capped", choices=LIMITS, default="address_space")
    parser.add_argument("--huge_calls", type=int, default=30)
    parser.add_argument("--crowd_writers", type=int, default=24)
    parser.add_argument("--dying_writers", type=int, default=70)
    parser.add_argument("--brief_writers", type=int, default=40_000)
    return parser.parse_args()


def _findings(trial: str, flags: argparse.Namespace, run_dir: Path) -> trials.Findings:
    def start(capacity_steps: int) -> AbstractContextManager[CappedServer]:
        config = {"replay": {"capacity_steps": capacity_steps}}
        return capped_server(config, run_dir, int(flags.cap_gb * 1e9), flags.capped)

    try:
        if trial == "huge":
            yield from trials.huge_calls(start, flags.huge_calls)
        elif trial == "crowd":
            yield from trials.crowd(start, flags.crowd_writers)
        elif trial == "dying":
            yield from trials.dying_writers(start, flags.dying_writers)
        else:
            yield from trials.brief_writers(start, flags.brief_writers, run_dir)
    except (ServerDied, SluiceError) as error:
        yield "failed", str(error)


def main() -> None:
    """Runs the trials that the command line names."""
    flags = _parse_flags()
    for trial in flags.trials:
        with tempfile.TemporaryDirectory() as run_dir:
            print_table((trial, ""), list(_findings(trial, flags, Path(run_dir))))


if __name__ == "__main__":
    main()
