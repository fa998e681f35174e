"""Writers in processes of their own, without TensorFlow, that write as fast as they can.

Each process runs this module, and talks with its parent in lines. It prints an empty line once it
has connected, is told the time at which to stop, and then prints how many steps it wrote.
"""

import contextlib
import json
import subprocess
import sys
import time
from collections.abc import Iterator
from typing import Literal, NamedTuple

import numpy as np

from sluice_client.network import control
from sluice_client.network.connection import Connection
from sluice_client.waiting import Wait
from sluice_client.wire.layout import Field, Layout
from sluice_client.writing.row_writer import RowWriter

FlushInterval = int | Literal["auto"]

_DISTINCT_CALLS = 256
_ANSWER_SECONDS = 10


class Load(NamedTuple):
    """What one writer sends: floats in a row, rows in a call, and calls in a message."""

    floats: int
    envs: int
    flush_interval: FlushInterval


class Written(NamedTuple):
    """Each writer's steps, and the seconds until all of them could be sampled."""

    steps: list[int]
    seconds: float


@contextlib.contextmanager
def connected(count: int, address: str, load: Load) -> Iterator[list[subprocess.Popen]]:
    """Starts that many writers, and blocks until each has connected and written one call."""
    command = [sys.executable, "-m", "benchmarks.writers", json.dumps([address, *load])]
    with contextlib.ExitStack() as stack:
        group = []
        for _ in range(count):
            process = subprocess.Popen(
                command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
            )
            group.append(stack.enter_context(process))
        for process in group:
            stack.callback(process.kill)
        for process in group:
            _read_line(process)
        yield group


def write_for(address: str, group: list[subprocess.Popen], seconds: float) -> Written:
    """Has the writers write at once for that long, and blocks until the table has every step."""
    with Connection(address) as connection:
        steps_before = control.await_server(connection, _ANSWER_SECONDS).total_steps
        began = time.monotonic()
        for process in group:
            print(began + seconds, file=process.stdin, flush=True)
        steps = [int(_read_line(process)) for process in group]
        wait = Wait("the last steps", timeout_seconds=60, quiet_seconds=30)
        while True:
            state = control.await_server(connection, _ANSWER_SECONDS)
            has_unavailable_rows = any(
                writer.has_unavailable_rows for writer in state.writers.values()
            )
            if not has_unavailable_rows and state.total_steps - steps_before == sum(steps):
                return Written(steps, time.monotonic() - began)
            wait.pause()


def _read_line(process: subprocess.Popen) -> str:
    assert process.stdout is not None
    return process.stdout.readline()


def _run_writer(address: str, floats: int, envs: int, flush_interval: FlushInterval) -> None:
    """The life of one writer's process."""
    layout = Layout("trajectory", (Field(("observation",), "float32", (floats,)),))
    values = np.random.default_rng().standard_normal((_DISTINCT_CALLS, envs, floats), np.float32)
    kinds = np.zeros(envs, np.uint8)  # Every row is a step.
    writer = RowWriter(address, layout, envs, flush_interval=flush_interval, timeout_seconds=120)
    writer.append(kinds, [values[0]])
    writer.make_available(wait=True)
    print(flush=True)
    end = float(sys.stdin.readline())
    calls = 0
    while time.monotonic() < end:
        writer.append(kinds, [values[calls % _DISTINCT_CALLS]])
        calls += 1
    writer.make_available(wait=False)
    print(calls * envs, flush=True)
    sys.stdin.readline()  # The last messages are still being sent. The parent ends this process.


if __name__ == "__main__":
    _run_writer(*json.loads(sys.argv[1]))
