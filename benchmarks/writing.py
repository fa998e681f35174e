"""Each observer at each flush interval: `python -m benchmarks.writing [PLOT.png]`."""

import collections
import itertools
import statistics
import sys
import time
from collections.abc import Sequence
from typing import Any

import matplotlib.pyplot as plt
import reverb
from tf_agents.replay_buffers.reverb_utils import ReverbAddTrajectoryObserver

from sluice import BlockObserver, FlushingObserver

from . import harness, workload
from .workload import BLOCK_LENGTH, EPISODE_CALLS, SEQUENCE_LENGTH, TABLES

Case = tuple[str, int]  # A writer and its flush interval.

_STOCK, _FLUSHING = "TF-Agents' observer", "FlushingObserver"
_BLOCK, _BLOCK_16 = "BlockObserver", "BlockObserver, 16 environments"
_WRITERS = (_STOCK, _FLUSHING, _BLOCK, _BLOCK_16)
_INTERVALS = (1, 4, 24, 100, 1000)


def write(name: str, interval: int, items: str, blocks: str, seconds: float) -> float:
    """Steps a second, from the first call until every step can be sampled from both tables."""
    envs = 16 if name == _BLOCK_16 else None
    client = reverb.Client(items if name in (_STOCK, _FLUSHING) else blocks)
    observer: Any
    if name == _STOCK:
        observer = ReverbAddTrajectoryObserver(client, TABLES, SEQUENCE_LENGTH)
    elif name == _FLUSHING:
        observer = FlushingObserver(client, TABLES, SEQUENCE_LENGTH, flush_interval=interval)
    else:
        observer = BlockObserver(client, flush_interval=interval)
    steps, episodes, began = workload.episode(envs), 0, time.perf_counter()
    while time.perf_counter() - began < seconds:
        for call, step in enumerate(steps, 1):
            observer(step)
            if name == _STOCK and call % interval == 0:
                observer.flush()
        episodes += 1
    observer.flush()
    passed = time.perf_counter() - began
    if name in (_STOCK, _FLUSHING):
        expected = episodes * (EPISODE_CALLS - SEQUENCE_LENGTH + 1)
    else:
        expected = (envs or 1) * -(-episodes * EPISODE_CALLS // BLOCK_LENGTH)
    for table in TABLES:
        if (size := client.server_info()[table].current_size) != expected:
            raise AssertionError(f"{name} left {size} items in {table}, not {expected}.")
        client.reset(table)
    observer.close()
    return episodes * EPISODE_CALLS * (envs or 1) / passed


def measure(
    cases: Sequence[Case], rounds: int, seconds: float
) -> tuple[dict[Case, list[float]], collections.Counter[Case]]:
    """The rate in each round, and how many "pending items" warnings Reverb gave."""
    rates, warnings = collections.defaultdict(list), collections.Counter[Case]()
    with (
        harness.server(workload.item_config(1_000_000)) as (items, _),
        harness.server(workload.block_config(10_000_000)) as (blocks, _),
    ):
        for _, case in itertools.product(range(rounds), cases):
            with workload.counting_warnings() as found:
                rates[case].append(write(*case, items, blocks, seconds))
            warnings[case] += found.count
    return rates, warnings


def compare(rounds: int, seconds: float) -> list[harness.Comparison]:
    """At the observers' default intervals."""
    works = {
        (_BLOCK_16, 100): ("Writing from 16 environments with `BlockObserver`, steps/s", 1000),
        (_FLUSHING, 24): ("Writing the same items with `FlushingObserver`, steps/s", 5),
    }
    rates, _ = measure([(_STOCK, 1), *works], rounds, seconds)
    return [
        harness.Comparison(work, f"{_STOCK}, flushed every step", rates[case], rates[_STOCK, 1], to)
        for case, (work, to) in works.items()
    ]


def plot(rates: dict[Case, list[float]], path: str) -> None:
    figure, axes = plt.subplots(figsize=(7, 4.5), layout="constrained")
    for name in reversed(_WRITERS):
        series = [rates[name, interval] for interval in _INTERVALS]
        axes.plot(_INTERVALS, list(map(statistics.median, series)), marker="o", label=name)
        axes.fill_between(_INTERVALS, list(map(min, series)), list(map(max, series)), alpha=0.2)
    axes.set(xscale="log", yscale="log", xlabel="flush interval (calls)", ylabel="steps/s")
    axes.set_title("Writing sequences of 100 at stride 1 to two tables")
    axes.set_xticks(_INTERVALS, list(map(str, _INTERVALS)))
    axes.grid(alpha=0.3)
    figure.legend(loc="outside lower center", ncols=2, frameon=False)
    figure.savefig(path, dpi=110)


def main(path: str | None = None) -> None:
    rates, warnings = measure(list(itertools.product(_WRITERS, _INTERVALS)), rounds=5, seconds=1.0)
    harness.print_table(
        ("steps/s at a flush interval of", *map(str, _INTERVALS), "warnings"),
        [
            (name, *(harness.spread(rates[name, interval]) for interval in _INTERVALS),
             " / ".join(str(warnings[name, interval]) for interval in _INTERVALS))
            for name in _WRITERS
        ],
    )  # fmt: skip
    if path:
        plot(rates, path)


if __name__ == "__main__":
    main(*sys.argv[1:])
