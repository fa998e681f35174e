"""Times each observer at each flush interval: `python -m benchmarks.writing [PLOT.png]`."""

import collections
import itertools
import math
import statistics
import sys
import time
from collections.abc import Sequence
from typing import Any, NamedTuple

import matplotlib.pyplot as plt
import reverb
from tf_agents.replay_buffers.reverb_utils import ReverbAddTrajectoryObserver

from sluice import BlockObserver, FlushingObserver

from . import harness, workload
from .reverb_warnings import counting_warnings
from .tables import print_table, spread
from .workload import BLOCK_LENGTH, EPISODE_CALLS, SEQUENCE_LENGTH, TABLES

_TF_AGENTS = "TF-Agents' observer"
_FLUSHING = "FlushingObserver"
_BLOCK = "BlockObserver"
_BLOCK_16 = "BlockObserver, 16 environments"
_OBSERVERS = (_TF_AGENTS, _FLUSHING, _BLOCK, _BLOCK_16)
_INTERVALS = (1, 4, 24, 100, 1000)


class _Case(NamedTuple):
    observer: str
    flush_interval: int

    @property
    def writes_items(self) -> bool:
        """Whether each sequence is an item of its own. Otherwise the steps are stored in blocks."""
        return self.observer in (_TF_AGENTS, _FLUSHING)


def _measure(
    cases: Sequence[_Case], rounds: int, seconds: float
) -> tuple[dict[_Case, list[float]], collections.Counter[_Case]]:
    """Each case's rate in each round, and how many "pending items" warnings Reverb gave it."""
    rates = collections.defaultdict(list)
    warning_counts = collections.Counter[_Case]()
    with (
        harness.server(workload.item_config(max_size=1_000_000)) as item_server,
        harness.server(workload.block_config(capacity_steps=10_000_000)) as block_server,
    ):
        for _, case in itertools.product(range(rounds), cases):
            server = item_server if case.writes_items else block_server
            with counting_warnings() as warnings:
                rates[case].append(_write_rate(case, server.address, seconds))
            warning_counts[case] += warnings.count
    return rates, warning_counts


def _write_rate(case: _Case, address: str, seconds: float) -> float:
    """Steps a second, from the first call until every step can be sampled from both tables."""
    name, interval = case
    envs = 16 if name == _BLOCK_16 else 1
    client = reverb.Client(address)
    observer = _make_observer(case, client)
    steps = workload.episode(envs if envs > 1 else None)
    episodes = 0
    began = time.perf_counter()
    while time.perf_counter() - began < seconds:
        for call, step in enumerate(steps, 1):
            observer(step)
            if name == _TF_AGENTS and call % interval == 0:  # It has no interval of its own.
                observer.flush()
        episodes += 1
    observer.flush()
    elapsed = time.perf_counter() - began
    if case.writes_items:
        expected_items = episodes * (EPISODE_CALLS - SEQUENCE_LENGTH + 1)
    else:
        expected_items = envs * math.ceil(episodes * EPISODE_CALLS / BLOCK_LENGTH)
    for table in TABLES:
        items = client.server_info()[table].current_size
        if items != expected_items:
            raise AssertionError(f"{name} left {items} items in {table}, not {expected_items}.")
        client.reset(table)
    observer.close()
    return episodes * EPISODE_CALLS * envs / elapsed


def _make_observer(case: _Case, client: reverb.Client) -> Any:
    if case.observer == _TF_AGENTS:
        return ReverbAddTrajectoryObserver(client, TABLES, SEQUENCE_LENGTH)
    if case.observer == _FLUSHING:
        return FlushingObserver(client, TABLES, SEQUENCE_LENGTH, flush_interval=case.flush_interval)
    return BlockObserver(client, flush_interval=case.flush_interval)


def _plot(rates: dict[_Case, list[float]], path: str) -> None:
    figure, axes = plt.subplots(figsize=(7, 4.5), layout="constrained")
    for name in reversed(_OBSERVERS):
        series = [rates[_Case(name, interval)] for interval in _INTERVALS]
        axes.plot(_INTERVALS, list(map(statistics.median, series)), marker="o", label=name)
        axes.fill_between(_INTERVALS, list(map(min, series)), list(map(max, series)), alpha=0.2)
    axes.set(xscale="log", yscale="log", xlabel="flush interval (calls)", ylabel="steps/s")
    axes.set_title("Writing sequences of 100 at stride 1 to two tables")
    axes.set_xticks(_INTERVALS, list(map(str, _INTERVALS)))
    axes.grid(alpha=0.3)
    figure.legend(loc="outside lower center", ncols=2, frameon=False)
    figure.savefig(path, dpi=110)


def main(plot_path: str | None = None) -> None:
    """Prints the rate of every observer at every interval, and plots them if given a path."""
    all_cases = [_Case(name, interval) for name in _OBSERVERS for interval in _INTERVALS]
    rates, warning_counts = _measure(all_cases, rounds=5, seconds=1.0)
    rows = []
    for name in _OBSERVERS:
        cases = [_Case(name, interval) for interval in _INTERVALS]
        warnings = " / ".join(str(warning_counts[case]) for case in cases)
        rows.append([name, *(spread(rates[case]) for case in cases), warnings])
    print_table(("steps/s at a flush interval of", *map(str, _INTERVALS), "warnings"), rows)
    if plot_path:
        _plot(rates, plot_path)


if __name__ == "__main__":
    main(*sys.argv[1:])
