"""What one server carries: `python -m benchmarks.scaling [writers] [costs] [auto]`."""

import collections
import contextlib
import os
import statistics
import tempfile
from pathlib import Path

import numpy as np
import psutil
from absl import app, flags

from sluice_client.network import control
from sluice_client.network.connection import Connection
from tests.support.delay import delayed

from . import harness, writers

_ROUNDS = flags.DEFINE_integer("rounds", 5, "How often each case is measured.")
_SHARE = flags.DEFINE_bool("share_cores", False, "Let the writers take the server's cores too.")

_FLOATS, _ENVS = 25, 16
_CONFIG = {"replay": {"capacity_steps": 1_000_000}}


def _pin(pid: int, cores: set[int]) -> None:
    for thread in psutil.Process(pid).threads():
        with contextlib.suppress(ProcessLookupError):
            os.sched_setaffinity(thread.id, cores)


def many_writers() -> None:
    rates, shares = collections.defaultdict(list), collections.defaultdict(list)
    cores = sorted(os.sched_getaffinity(0))
    endless = {"capacity_steps": 10**9, "check_memory": False}
    for _ in range(_ROUNDS.value):
        for count in (1, 8, 64):
            with (
                harness.server(_CONFIG | {"replay": endless}) as (address, pid),
                writers.ready(count, address, _FLOATS, _ENVS, 100) as group,
            ):
                if not _SHARE.value:  # As when the writers are on other machines.
                    _pin(pid, set(cores[: len(cores) // 2]))
                    for process in group:
                        _pin(process.pid, set(cores[len(cores) // 2 :]))
                steps, seconds = writers.race(address, group, 12)
                with Connection(address) as connection:
                    held = control.await_server(connection, 10).table_steps["training_table"]
            if held != sum(steps) + count * _ENVS:
                raise AssertionError(
                    f"{count} writers sent {sum(steps)}, and the table has {held}."
                )
            rates[count].append(sum(steps) / seconds)
            shares[count].append(min(steps) / statistics.fmean(steps))
    peak = max(rates.values(), key=statistics.median)
    harness.print_table(
        ("writers", "steps/s", "times the peak", "slowest writer / the mean"),
        [
            (count, harness.spread(rate), harness.spread(harness.ratios(rate, peak), 2),
             harness.spread(shares[count], 2))
            for count, rate in rates.items()
        ],
    )  # fmt: skip


def costs() -> None:
    """Fits the server's processor time to its messages, steps and bytes, with the journal on."""
    cases = ((25, 1, 4), (25, 16, 100), (4, 16, 400), (3888, 4, 32))
    fits = []
    for _ in range(_ROUNDS.value):
        work, seconds = [], []
        for floats, envs, interval in cases:
            with (
                tempfile.TemporaryDirectory() as folder,
                harness.server({"replay": {"capacity_steps": 50_000}}, Path(folder)) as (
                    address,
                    pid,
                ),
                writers.ready(1, address, floats, envs, interval) as group,
            ):
                before = sum(psutil.Process(pid).cpu_times()[:2])
                steps = sum(writers.race(address, group, 3)[0])
                seconds.append(sum(psutil.Process(pid).cpu_times()[:2]) - before)
            work.append((steps / envs / interval, steps, steps * floats * 4 / 1000))
        fits.append(np.linalg.lstsq(np.array(work), np.array(seconds) * 1e6, rcond=None)[0])
    idle = []
    with harness.server(_CONFIG) as (address, pid):
        for count in (0, 16, 64):
            with writers.ready(count, address, _FLOATS, _ENVS, 100):
                shares = [psutil.Process(pid).cpu_percent(2) for _ in range(_ROUNDS.value)]
            idle.append((count, harness.spread(shares)))
    header = ("µs a message", "µs a step", "µs a kB")
    harness.print_table(header, [[harness.spread(column, 1) for column in np.transpose(fits)]])
    harness.print_table(("idle writers", "% of a core"), idle)


def auto() -> None:
    intervals, rows = (100, 1000, 10_000, "auto"), []
    for milliseconds in (0, 5, 50):
        rates = collections.defaultdict(list)
        with harness.server(_CONFIG) as (near, _), contextlib.ExitStack() as stack:
            far = stack.enter_context(delayed(near, milliseconds / 1000)) if milliseconds else near
            with writers.ready(1, near, _FLOATS, 16, 100) as group:  # Fresh memory is slower.
                writers.race(near, group, 3)
            for _ in range(_ROUNDS.value):
                for interval in intervals:
                    with writers.ready(1, far, _FLOATS, 1, interval) as group:
                        steps, seconds = writers.race(near, group, 2)
                    rates[interval].append(steps[0] / seconds)
        best = max((rates[interval] for interval in intervals[:-1]), key=statistics.median)
        medians = (f"{statistics.median(rate):,.0f}" for rate in rates.values())
        rows.append(
            [milliseconds, *medians, harness.spread(harness.ratios(rates["auto"], best), 2)]
        )
    harness.print_table(("round trip, ms", *map(str, intervals), "auto / the best fixed"), rows)


def main(arguments: list[str]) -> None:
    parts = {"writers": many_writers, "costs": costs, "auto": auto}
    for name in arguments[1:] or parts:
        parts[name]()


if __name__ == "__main__":
    app.run(main)
