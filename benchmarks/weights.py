"""Times publishing, polling and fetching `Weights`, and measures the memory that they take.

python -m benchmarks.weights
"""

import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
from absl import app, flags

from sluice_client import Weights

from . import harness
from .tables import print_table, spread

_NAMES = flags.DEFINE_integer("names", 4096, "How many names the last case publishes.")

_ARRAYS = 8
_MB = 1e6
# The size of the nest in bytes, and how often each call is timed.
_CASES = ((100_000, 300), (10_000_000, 30), (200_000_000, 5), (2 << 30, 3))
_HEADER = ("nest, MB", "`publish`, ms", "fetch, ms", "empty poll, ms", "server's peak, MB")


def _milliseconds(call: Callable[[], object], count: int) -> str:
    times = []
    for _ in range(count):
        began = time.perf_counter()
        call()
        times.append(1000 * (time.perf_counter() - began))
    return spread(times, 1 if min(times) < 100 else 0)


def _peak_megabytes(pid: int) -> str:
    return f"{harness.peak_memory_bytes(pid) / _MB:,.0f}"


def _measure(server: harness.Server, nbytes: int, count: int) -> list[str]:
    """Returns a row of the table under `_HEADER`."""
    rng = np.random.default_rng(0)
    nest = [rng.random(nbytes // 4 // _ARRAYS, np.float32) for _ in range(_ARRAYS)]
    with Weights(server.address) as weights:
        publishing = _milliseconds(lambda: weights.publish(nest), count)
        fetching = _milliseconds(weights.latest, count)
        polling = _milliseconds(lambda: weights.latest(newer_than=count), 300)
    return [f"{nbytes / _MB:,g}", publishing, fetching, polling, _peak_megabytes(server.pid)]


def main(_: list[str]) -> None:
    """Prints a row for each size, and then the smallest again in two other settings."""
    rows = []
    for case in _CASES:
        with tempfile.TemporaryDirectory() as folder, harness.server({}, Path(folder)) as server:
            rows.append(_measure(server, *case))
    with harness.server({}) as server:
        size, *cells = _measure(server, *_CASES[0])
        rows.append([f"{size}, with no run folder", *cells])
    with tempfile.TemporaryDirectory() as folder, harness.server({}, Path(folder)) as server:
        for number in range(_NAMES.value - 1):
            with Weights(server.address, name=f"opponent-{number}") as weights:
                weights.publish(number)
        size, *cells = _measure(server, *_CASES[0])
        rows.append([f"{size}, among {_NAMES.value:,} names", *cells])
    print_table(_HEADER, rows)


if __name__ == "__main__":
    app.run(main)
