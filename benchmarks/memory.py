"""Memory over a million steps of each writer, and of inference: `python -m benchmarks.memory`."""

import itertools
import subprocess
import sys
import tempfile
from collections.abc import Iterable

import psutil

from sluice import BlockObserver, FlushingObserver

from . import harness, workload

_STEPS = 1_000_000


def growth(steps: Iterable[int], process: psutil.Process) -> list[str]:
    """Resident megabytes after a tenth of the steps and after all, and their ratio."""
    sizes: list[float] = []
    for done in steps:
        if done >= (_STEPS if sizes else _STEPS // 10):
            sizes.append(process.memory_info().rss / 1e6)
        if len(sizes) == 2:
            break
    return [f"{sizes[0]:.0f}", f"{sizes[1]:.0f}", f"{sizes[1] / sizes[0]:.3f}"]


def writing(observer: BlockObserver | FlushingObserver) -> list[str]:
    def steps() -> Iterable[int]:
        for done, step in enumerate(itertools.cycle(workload.episode()), 1):
            observer(step)
            yield done

    with observer:
        return growth(steps(), psutil.Process())


def inference() -> list[str]:
    sluice = [sys.executable, "-m", "sluice"]
    with tempfile.TemporaryDirectory() as folder:
        train = ["train", "--config=sac_pendulum", f"--run_dir={folder}", "--max_steps=1100"]
        subprocess.run([*sluice, *train], check=True, capture_output=True)
        act = [
            "actors",
            "--inference_only",
            f"--run_dir={folder}",
            "--set=actors.envs_per_actor=16",
        ]
        with subprocess.Popen([*sluice, *act], stdout=subprocess.PIPE) as actor:
            try:  # It prints a line for each episode of 200 steps.
                steps = (200 * n for n, _ in enumerate(actor.stdout or (), 1))
                return growth(steps, psutil.Process(actor.pid))
            finally:
                actor.kill()


def main() -> None:
    rows = []
    with harness.server(workload.block_config(100_000)) as (address, _):
        for interval in (100, 1_000_000):
            observer = BlockObserver(address, flush_interval=interval)
            rows.append(["BlockObserver", interval, *writing(observer)])
    with harness.server(workload.item_config(10_000)) as (address, _):
        items = FlushingObserver(address, workload.TABLES, 100, flush_interval=1_000_000)
        rows.append(["FlushingObserver", 1_000_000, *writing(items)])
    rows.append(["inference-only actor", "-", *inference()])
    header = ("process", "flush interval", "MB at 100,000 steps", "MB at 1,000,000", "ratio")
    harness.print_table(header, rows)


if __name__ == "__main__":
    main()
