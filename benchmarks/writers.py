"""Writers in processes of their own, without TensorFlow, that write as fast as they can."""

import contextlib
import json
import subprocess
import sys
import time
from collections.abc import Iterator

import numpy as np

from sluice_client.network import control
from sluice_client.network.connection import Connection
from sluice_client.waiting import Wait
from sluice_client.wire.layout import Field, Layout
from sluice_client.writing.row_writer import RowWriter


def write(address: str, floats: int, envs: int, interval: int | str) -> None:
    """Writes from when it is told the time to end at, and prints its steps."""
    layout = Layout("trajectory", (Field(("observation",), "float32", (floats,)),))
    values = np.random.default_rng().standard_normal((256, envs, floats), np.float32)
    kinds, calls = np.zeros(envs, np.uint8), 0
    writer = RowWriter(address, layout, envs, flush_interval=interval, timeout_seconds=120)
    writer.append(kinds, [values[0]])
    writer.make_available(wait=True)
    print(flush=True)
    end = float(sys.stdin.readline())
    while time.monotonic() < end:
        writer.append(kinds, [values[calls % 256]])
        calls += 1
    writer.make_available(wait=False)
    print(calls * envs, flush=True)
    sys.stdin.readline()


@contextlib.contextmanager
def ready(count: int, *arguments: object) -> Iterator[list[subprocess.Popen]]:
    """Processes that have connected, and have each written one call."""
    command = [sys.executable, "-m", __spec__.name, json.dumps(arguments)]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with contextlib.ExitStack() as stack:
        group = [stack.enter_context(subprocess.Popen(command, **pipes)) for _ in range(count)]
        for process in group:
            stack.callback(process.kill)
        for process in group:
            process.stdout.readline()
        yield group


def race(address: str, group: list[subprocess.Popen], seconds: float) -> tuple[list[int], float]:
    """Each writer's steps, and the seconds until all of them could be sampled."""
    with Connection(address) as connection:
        before, began = control.await_server(connection, 10).total_steps, time.monotonic()
        for process in group:
            print(began + seconds, file=process.stdin, flush=True)
        steps = [int(process.stdout.readline()) for process in group]
        wait = Wait("the last steps", timeout_seconds=60, quiet_seconds=30)
        while True:
            state = control.await_server(connection, 10)
            is_cut = not any(writer.has_open_blocks for writer in state.writers.values())
            if is_cut and state.total_steps - before == sum(steps):
                return steps, time.monotonic() - began
            wait.pause()


if __name__ == "__main__":
    write(*json.loads(sys.argv[1]))
