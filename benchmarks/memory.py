"""Checks that the observers and an inference-only actor do not grow over a million steps.

python -m benchmarks.memory
"""

import itertools
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Iterator

import psutil

from sluice import BlockObserver, FlushingObserver

from . import harness, workload
from .results import Results, report
from .tables import Column, Table

_EARLY_STEPS = 100_000
_LATE_STEPS = 1_000_000
_PENDULUM_EPISODE_STEPS = 200
_COLUMNS = (
    Column("MB at 100,000 steps", axis="resident memory, MB"),
    Column("MB at 1,000,000", axis="resident memory, MB"),
    Column("ratio", digits=3),
)


def _growth_cells(step_counts: Iterable[int], process: psutil.Process) -> list[list[float]]:
    """A process's resident megabytes early and late, and their ratio.

    Taking the next of `step_counts` lets the process work on, and tells how far it has come.
    """
    sizes: list[float] = []
    for steps in step_counts:
        if steps >= (_LATE_STEPS if sizes else _EARLY_STEPS):
            sizes.append(process.memory_info().rss / 1e6)
        if len(sizes) == 2:
            break
    early, late = sizes
    return [[early], [late], [late / early]]


def _measure_observer(observer: BlockObserver | FlushingObserver) -> list[list[float]]:
    def write_steps() -> Iterator[int]:
        for count, step in enumerate(itertools.cycle(workload.episode()), 1):
            observer(step)
            yield count

    with observer:
        return _growth_cells(write_steps(), psutil.Process())


def _measure_inference() -> list[list[float]]:
    sluice = [sys.executable, "-m", "sluice"]
    with tempfile.TemporaryDirectory() as run_dir:
        train = ["train", "--config=sac_pendulum", f"--run_dir={run_dir}", "--max_steps=1100"]
        subprocess.run([*sluice, *train], check=True, capture_output=True)
        act = [
            "actors",
            "--inference_only",
            f"--run_dir={run_dir}",
            "--set=actors.envs_per_actor=16",
        ]
        with subprocess.Popen([*sluice, *act], stdout=subprocess.PIPE) as actor:
            try:
                lines = enumerate(actor.stdout or (), 1)  # It prints one for each episode.
                step_counts = (_PENDULUM_EPISODE_STEPS * episodes for episodes, _ in lines)
                return _growth_cells(step_counts, psutil.Process(actor.pid))
            finally:
                actor.kill()


def main() -> None:
    """Prints the memory of each kind of process after 100,000 steps and after a million."""
    rows = {}
    with harness.server(workload.block_config(capacity_steps=100_000)) as server:
        for interval in (100, _LATE_STEPS):
            block_observer = BlockObserver(server.address, flush_interval=interval)
            rows[f"BlockObserver, interval {interval:,}"] = _measure_observer(block_observer)
    with harness.server(workload.item_config(max_size=10_000)) as server:
        flushing_observer = FlushingObserver(
            server.address, workload.TABLES, workload.SEQUENCE_LENGTH, flush_interval=_LATE_STEPS
        )
        rows[f"FlushingObserver, interval {_LATE_STEPS:,}"] = _measure_observer(flushing_observer)
    rows["inference-only actor"] = _measure_inference()
    report("memory", Results(tables=[Table("process", _COLUMNS, rows)]))


if __name__ == "__main__":
    main()
