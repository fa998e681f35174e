"""Runs Sluice's servers and commands in other processes, as a user would."""

import contextlib
import json
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from replay_server.backend.listener import reserved_port
from sluice_client.network import control
from sluice_client.network.connection import Connection
from sluice_client.waiting import Wait, retry, server_wait
from sluice_client.wire.state import ServerState
from sluice_client.wire.tables import SERVER_STATE

_START_OR_STOP_SECONDS = 120
_ANSWER_SECONDS = 10
_EVALUATION_SEED = 1000  # Neither training nor its periodic evaluation uses the seeds from here.


class Server(NamedTuple):
    """A replay server that is running in another process."""

    address: str
    pid: int


@contextlib.contextmanager
def process(*arguments: str) -> Iterator[subprocess.Popen]:
    """Runs Python until the context ends. Its output is shown only if the context fails."""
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
            child.wait(_START_OR_STOP_SECONDS)


@contextlib.contextmanager
def config_file(config: dict[str, Any]) -> Iterator[str]:
    """The path of a temporary file that holds the config."""
    with tempfile.NamedTemporaryFile("w", suffix=".yaml") as file:
        json.dump(config, file)
        file.flush()
        yield file.name


@contextlib.contextmanager
def server(config: dict[str, Any], run_dir: Path | None = None) -> Iterator[Server]:
    """Starts a replay server, and blocks until it has restored its replay and is serving."""
    saving = [f"--run_dir={run_dir}"] if run_dir else []
    with (
        config_file(config) as path,
        reserved_port() as port,
        process("-m", "replay_server", f"--config={path}", f"--port={port}", *saving) as child,
        Connection(f"127.0.0.1:{port}") as connection,
    ):
        tables = retry(connection.tables, server_wait(connection.address, _START_OR_STOP_SECONDS))
        if SERVER_STATE in tables:
            server_state(connection)
        yield Server(connection.address, child.pid)


def server_state(connection: Connection) -> ServerState:
    """The state that a server publishes. It blocks while the server restores its replay."""
    return control.await_server(connection, _ANSWER_SECONDS)


def sluice(*arguments: str) -> str:
    """Runs the `sluice` command to its end and returns its output, or exits with its error."""
    command = [sys.executable, "-m", "sluice", *arguments]
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)
    return done.stdout


def train(config: dict[str, Any], run_dir: str, *arguments: str) -> None:
    """Runs `sluice train` to its end."""
    with config_file(config) as path:
        sluice("train", f"--config={path}", f"--run_dir={run_dir}", *arguments)


def evaluate(run_dir: str, episodes: int) -> float:
    """The mean return of a run's latest policy, on seeds that the run has not used."""
    flags = [f"--run_dir={run_dir}", f"--episodes={episodes}", f"--seed={_EVALUATION_SEED}"]
    return json.loads(sluice("eval", *flags, "--json"))["mean_return"]


def metrics(run_dir: str) -> list[dict[str, Any]]:
    """The lines that a run has logged so far."""
    lines = (Path(run_dir) / "metrics.jsonl").read_text().splitlines()
    return [json.loads(line) for line in lines]


def await_steps(run: subprocess.Popen, run_dir: str, steps: int) -> None:
    """Blocks until a run has logged that many steps. Raises `RuntimeError` if it ends first."""
    wait = Wait(f"the run in {run_dir} to reach step {steps}", quiet_seconds=120.0)
    while run.poll() is None:
        # The log may be absent or empty, or its last line half written.
        with contextlib.suppress(OSError, IndexError, json.JSONDecodeError):
            if metrics(run_dir)[-1]["env_steps"] >= steps:
                return
        wait.pause(0.1)
    raise RuntimeError(f"The run ended before step {steps}. To see why, repeat {run.args!r}.")


def peak_memory_bytes(pid: int) -> int:
    """The most resident memory that a process has had. The page cache does not count."""
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    (kilobytes,) = (line.split()[1] for line in lines if line.startswith("VmHWM:"))
    return int(kilobytes) * 1024


def bytes_under(folder: Path) -> int:
    """The size of all the files in a folder, at any depth."""
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())
