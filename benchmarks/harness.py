"""Servers in other processes, and paired figures."""

import contextlib
import dataclasses
import json
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from replay_server.backend.listener import reserved_port
from sluice_client.network import control
from sluice_client.network.connection import Connection
from sluice_client.waiting import Wait, retry, server_wait
from sluice_client.wire.tables import SERVER_STATE


@contextlib.contextmanager
def process(*arguments: str) -> Iterator[subprocess.Popen]:
    """A Python process, whose output is shown only if the block fails."""
    with tempfile.TemporaryFile("w+") as output:
        child = subprocess.Popen([sys.executable, *arguments], stdout=output, stderr=output)
        try:
            yield child
        except Exception:
            output.seek(0)
            print(output.read(), file=sys.stderr)
            raise
        finally:
            child.terminate()
            child.wait(120)


@contextlib.contextmanager
def config_file(config: dict[str, Any]) -> Iterator[str]:
    with tempfile.NamedTemporaryFile("w", suffix=".yaml") as file:
        json.dump(config, file)
        file.flush()
        yield file.name


@contextlib.contextmanager
def server(config: dict[str, Any], run_dir: Path | None = None) -> Iterator[tuple[str, int]]:
    """The address and the pid of a server that has restored its replay and is serving."""
    saving = [f"--run_dir={run_dir}"] if run_dir else []
    with (
        config_file(config) as path,
        reserved_port() as port,
        process("-m", "replay_server", f"--config={path}", f"--port={port}", *saving) as child,
        Connection(f"127.0.0.1:{port}") as connection,
    ):
        if SERVER_STATE in retry(connection.tables, server_wait(connection.address, 120)):
            control.await_server(connection, 10)
        yield connection.address, child.pid


def sluice(*arguments: str) -> str:
    command = [sys.executable, "-m", "sluice", *arguments]
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)
    return done.stdout


def train(config: dict[str, Any], folder: str, *arguments: str) -> None:
    with config_file(config) as path:
        sluice("train", f"--config={path}", f"--run_dir={folder}", *arguments)


def evaluate(folder: str, episodes: int) -> float:
    """On seeds that neither training nor its periodic evaluation has used."""
    flags = f"--run_dir={folder}", f"--episodes={episodes}", "--seed=1000", "--json"
    return json.loads(sluice("eval", *flags))["mean_return"]


def metrics(folder: str) -> list[dict[str, Any]]:
    return list(map(json.loads, (Path(folder) / "metrics.jsonl").read_text().splitlines()))


def await_steps(run: subprocess.Popen, folder: str, steps: int) -> None:
    wait = Wait(f"the run in {folder} to reach step {steps}", quiet_seconds=120.0)
    while run.poll() is None:
        with contextlib.suppress(OSError, IndexError, json.JSONDecodeError):
            if metrics(folder)[-1]["env_steps"] >= steps:
                return
        wait.pause(0.1)
    raise RuntimeError(f"The run ended before step {steps}. To see why, repeat {run.args!r}.")


def seconds_each(call: Callable[[], object], seconds: float) -> float:
    """After one call to warm up."""
    call()
    count, began = 0, time.perf_counter()
    while (passed := time.perf_counter() - began) < seconds:
        call()
        count += 1
    return passed / count


def spread(values: Sequence[float], digits: int = 0) -> str:
    """The median, with the least and the greatest."""
    low, middle, high = min(values), statistics.median(values), max(values)
    return f"{middle:,.{digits}f} ({low:,.{digits}f} to {high:,.{digits}f})"


def ratios(ours: Sequence[float], peers: Sequence[float]) -> list[float]:
    """Round by round, so that a machine whose speed drifts affects both sides alike."""
    return [a / b for a, b in zip(ours, peers, strict=True)]


@dataclasses.dataclass(frozen=True)
class Comparison:
    """A row of the speed table: a rate for each round, on either side."""

    work: str
    peer: str
    ours: Sequence[float]
    peers: Sequence[float]
    goal: float | None = None

    HEADER = ("work", "against", "Sluice", "the peer", "ratio", "goal")

    def cells(self) -> list[str]:
        found = ratios(self.ours, self.peers)
        middle = statistics.median(found)
        digits = 2 if middle < 10 else 1 if middle < 100 else 0
        goal = "" if self.goal is None else f"{self.goal:,g}" + ", missed" * (middle < self.goal)
        rates = spread(self.ours), spread(self.peers)
        return [self.work, self.peer, *rates, spread(found, digits), goal]


def print_table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    lines = [header, ["---"] * len(header), *rows]
    print("\n".join(f"| {' | '.join(map(str, line))} |" for line in lines), end="\n\n", flush=True)
