"""Measures what one server can carry: `python -m benchmarks.scaling [writers] [costs] [auto]`."""

import collections
import contextlib
import os
import statistics
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import psutil
from absl import app, flags

from sluice_client.network.connection import Connection
from tests.support.delay import delayed

from . import harness, writers
from .results import Results, report
from .tables import Column, Table, print_table, ratios, spread
from .writers import FlushInterval, Load

_ROUNDS = flags.DEFINE_integer("rounds", 5, "How often each case is measured.")
_SHARE_CORES = flags.DEFINE_bool(
    "share_cores", False, "Let the writers take the server's cores too."
)

_USUAL_LOAD = Load(floats=25, envs=16, flush_interval=100)
_CONFIG = {"replay": {"capacity_steps": 1_000_000}}
_NO_EVICTION = {"replay": {"capacity_steps": 10**9, "check_memory": False}}
# Each of these has another mix of messages, steps and bytes.
_COST_LOADS = (
    Load(floats=25, envs=1, flush_interval=4),
    Load(floats=25, envs=16, flush_interval=100),
    Load(floats=4, envs=16, flush_interval=400),
    Load(floats=3888, envs=4, flush_interval=32),
)
_FLOAT_BYTES = 4


def many_writers() -> None:
    """Prints a server's steps a second from 1, 8 and 64 writers, and how fairly they share it."""
    rates = collections.defaultdict(list)
    slowest_shares = collections.defaultdict(list)
    for _ in range(_ROUNDS.value):
        for count in (1, 8, 64):
            steps, seconds = _write_from_many(count)
            rates[count].append(sum(steps) / seconds)
            slowest_shares[count].append(min(steps) / statistics.fmean(steps))
    peak = max(rates.values(), key=statistics.median)
    rows = [
        (count, spread(rate), spread(ratios(rate, peak), 2), spread(slowest_shares[count], 2))
        for count, rate in rates.items()
    ]
    print_table(("writers", "steps/s", "times the peak", "slowest writer / the mean"), rows)


def _write_from_many(count: int) -> writers.Written:
    """Has that many writers fill a new server, and checks that its table holds every step."""
    with (
        harness.server(_NO_EVICTION) as server,
        writers.connected(count, server.address, _USUAL_LOAD) as group,
    ):
        if not _SHARE_CORES.value:
            _divide_cores(server, group)
        written = writers.write_for(server.address, group, seconds=12)
        with Connection(server.address) as connection:
            held = harness.server_state(connection).table_steps["training_table"]
    sent = sum(written.steps)
    if held != sent + count * _USUAL_LOAD.envs:  # Each wrote one call when it connected.
        raise AssertionError(f"{count} writers sent {sent}, and the table has {held}.")
    return written


def _divide_cores(server: harness.Server, group: Sequence[subprocess.Popen]) -> None:
    """Keeps half of the cores for the server, as when the writers are on other machines."""
    cores = sorted(os.sched_getaffinity(0))
    half = len(cores) // 2
    _pin(server.pid, cores[:half])
    for process in group:
        _pin(process.pid, cores[half:])


def _pin(pid: int, cores: Sequence[int]) -> None:
    for thread in psutil.Process(pid).threads():
        with contextlib.suppress(ProcessLookupError):
            os.sched_setaffinity(thread.id, cores)


def costs() -> None:
    """Prints what a message, a step, a kilobyte and an idle writer cost in the server's CPU."""
    fits = [_fit_costs() for _ in range(_ROUNDS.value)]
    idle_rows = []
    with harness.server(_CONFIG) as server:
        for count in (0, 16, 64):
            with writers.connected(count, server.address, _USUAL_LOAD):
                percents = [psutil.Process(server.pid).cpu_percent(2) for _ in range(_ROUNDS.value)]
            idle_rows.append((count, spread(percents)))
    cells = [spread(cost, 1) for cost in np.transpose(fits)]
    print_table(("µs a message", "µs a step", "µs a kB"), [cells])
    print_table(("idle writers", "% of a core"), idle_rows)


def _fit_costs() -> np.ndarray:
    """Fits the microseconds of a message, of a step and of a kilobyte, with the journal on."""
    work = []
    cpu_seconds = []
    for load in _COST_LOADS:
        with (
            tempfile.TemporaryDirectory() as run_dir,
            harness.server({"replay": {"capacity_steps": 50_000}}, Path(run_dir)) as server,
            writers.connected(1, server.address, load) as group,
        ):
            before = _cpu_seconds(server.pid)
            steps = sum(writers.write_for(server.address, group, seconds=3).steps)
            cpu_seconds.append(_cpu_seconds(server.pid) - before)
        messages = steps / load.envs / int(load.flush_interval)
        kilobytes = steps * load.floats * _FLOAT_BYTES / 1000
        work.append((messages, steps, kilobytes))
    microseconds, *_ = np.linalg.lstsq(np.array(work), np.array(cpu_seconds) * 1e6, rcond=None)
    return microseconds


def _cpu_seconds(pid: int) -> float:
    times = psutil.Process(pid).cpu_times()
    return times.user + times.system


def auto() -> None:
    """Prints one writer's steps a second at fixed flush intervals and at `auto`, by distance."""
    fixed_intervals = (100, 1000, 10_000)
    intervals: list[FlushInterval] = [*fixed_intervals, "auto"]
    rows = {}
    for round_trip_ms in (0, 5, 50):
        rates = _rates_by_interval(intervals, round_trip_ms)
        best_fixed = max((rates[interval] for interval in fixed_intervals), key=statistics.median)
        rows[str(round_trip_ms)] = [*rates.values(), ratios(rates["auto"], best_fixed)]
    columns = [Column(str(interval), axis="steps/s, by flush interval") for interval in intervals]
    columns.append(Column("auto / the best fixed", digits=2))
    report("auto", Results(tables=[Table("round trip, ms", columns, rows)]))


def _rates_by_interval(
    intervals: Sequence[FlushInterval], round_trip_ms: int
) -> dict[FlushInterval, list[float]]:
    rates = collections.defaultdict(list)
    with harness.server(_CONFIG) as server, contextlib.ExitStack() as stack:
        far_address = server.address
        if round_trip_ms:
            far_address = stack.enter_context(delayed(server.address, round_trip_ms / 1000))
        # The table is filled first, because fresh memory is slower.
        with writers.connected(1, server.address, _USUAL_LOAD) as group:
            writers.write_for(server.address, group, seconds=3)
        for _ in range(_ROUNDS.value):
            for interval in intervals:
                load = _USUAL_LOAD._replace(envs=1, flush_interval=interval)
                with writers.connected(1, far_address, load) as group:
                    steps, seconds = writers.write_for(server.address, group, seconds=2)
                rates[interval].append(steps[0] / seconds)
    return rates


def main(arguments: list[str]) -> None:
    """Runs the parts that the arguments name, or all of them."""
    parts = {"writers": many_writers, "costs": costs, "auto": auto}
    for name in arguments[1:] or parts:
        parts[name]()


if __name__ == "__main__":
    app.run(main)
