"""Measures the time from `Writer.add` until a reader has the step.

Run it with `python -m benchmarks.latency [PLOT.png]`.

The writer is another process, which adds steps at a steady rate. Each step holds its number.
The time of its `add` is noted by a clock that the processes share.
"""

import multiprocessing
import sys
import time
from typing import Any, NamedTuple

import matplotlib.pyplot as plt
import numpy as np

from sluice_client import Reader, Writer

from . import harness
from .tables import print_table

_STEPS_PER_SECOND = 1000
_STEPS = 10_000
_FLUSH_INTERVALS = (1, 10, 100, 1000, "auto")
_UPDATE_SECONDS = 0.002  # The pause between two batches, in which a learner would train.
# The buffer's settings, and the reader's.
_CASES: dict[str, tuple[dict[str, Any], dict[str, Any]]] = {
    "a queue": ({"queue": True}, {"batch_size": 1}),
    "`newest`": ({"newest_steps": 64}, {"batch_size": 256, "newest": 64}),
}


class _Delay(NamedTuple):
    """How long steps took to be sampled, in milliseconds."""

    median: float
    percentile_99: float


def _write(address: str, flush_interval: Any, added_at: Any) -> None:
    """Adds steps until it is killed, and notes when it added each of the first `_STEPS`."""
    with Writer(address, buffer="steps", flush_interval=flush_interval) as writer:
        writer.add({"number": -1})  # The first call connects.
        writer.flush()
        began = time.monotonic()
        for number in range(10 * _STEPS):
            time.sleep(max(began + number / _STEPS_PER_SECOND - time.monotonic(), 0))
            if number < _STEPS:
                added_at[number] = time.monotonic()
            writer.add({"number": number})


def _latencies(case: str, flush_interval: Any) -> np.ndarray:
    """For each step, the seconds until the first batch that holds it or a later one."""
    buffer, reader_options = _CASES[case]
    context = multiprocessing.get_context("spawn")
    added_at = context.RawArray("d", _STEPS)
    seen_at = np.zeros(_STEPS)
    seen = 0
    with (
        harness.server({"replay": {"buffers": {"steps": buffer}}}) as server,
        Reader(server.address, buffer="steps", timeout_seconds=60, **reader_options) as reader,
    ):
        writer = context.Process(target=_write, args=(server.address, flush_interval, added_at))
        writer.start()
        try:
            while seen < _STEPS:
                newest = reader.sample().data["number"].max()
                seen_at[seen : newest + 1] = time.monotonic()
                seen = max(seen, newest + 1)
                if "newest" in reader_options:
                    time.sleep(_UPDATE_SECONDS)
        finally:
            writer.kill()
            writer.join()
    return seen_at - np.array(added_at)


def _plot(delays: dict[str, list[_Delay]], path: str) -> None:
    figure, axes = plt.subplots(figsize=(7, 4), layout="constrained")
    intervals = list(map(str, _FLUSH_INTERVALS))
    for case, by_interval in delays.items():
        name = case.replace("`", "")
        medians, percentiles_99 = zip(*by_interval, strict=True)
        (line,) = axes.plot(intervals, medians, "o", label=f"{name}: median")
        axes.plot(intervals, percentiles_99, "_", color=line.get_color(), label=f"{name}: 99%")
        axes.vlines(intervals, medians, percentiles_99, color=line.get_color(), linewidth=1)
    axes.set(yscale="log", xlabel="flush interval", ylabel="ms from add to the first sample")
    axes.grid(axis="y", alpha=0.3)
    axes.legend(ncols=2, frameon=False)
    figure.savefig(path, dpi=100)


def main(plot_path: str | None = None) -> None:
    """Prints the median and the 99th percentile in milliseconds, and plots them if given a path."""
    delays: dict[str, list[_Delay]] = {case: [] for case in _CASES}
    rows = []
    for flush_interval in _FLUSH_INTERVALS:
        cells = [flush_interval]
        for case in _CASES:
            milliseconds = 1000 * _latencies(case, flush_interval)
            delay = _Delay(*np.percentile(milliseconds, [50, 99]))
            delays[case].append(delay)
            cells += [f"{value:,.0f}" for value in delay]
        rows.append(cells)
    statistics = [f"{case}: {name}, ms" for case in _CASES for name in ("median", "99%")]
    print_table(("flush interval", *statistics), rows)
    if plot_path:
        _plot(delays, plot_path)


if __name__ == "__main__":
    main(*sys.argv[1:])
