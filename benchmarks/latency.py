"""Measures the time from `Writer.add` until a reader has the step: `python -m benchmarks.latency`.

The writer is another process, which adds steps at a steady rate. Each step holds its number.
The time of its `add` is noted by a clock that the processes share.
"""

import multiprocessing
import time
from typing import Any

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


def main() -> None:
    """Prints the median and the 99th percentile, in milliseconds."""
    rows = []
    for flush_interval in _FLUSH_INTERVALS:
        cells = [flush_interval]
        for case in _CASES:
            milliseconds = 1000 * _latencies(case, flush_interval)
            cells += [f"{value:,.0f}" for value in np.percentile(milliseconds, [50, 99])]
        rows.append(cells)
    statistics = [f"{case}: {name}, ms" for case in _CASES for name in ("median", "99%")]
    print_table(("flush interval", *statistics), rows)


if __name__ == "__main__":
    main()
