"""Real role processes for tests, and what they leave in a run folder."""

import contextlib
import copy
import hashlib
import json
import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

from replay_server.durability import journal_files
from sluice_client.errors import Unavailable
from sluice_client.network import control
from sluice_client.network.connection import Connection
from sluice_client.wire import message
from sluice_client.wire.layout import RowKind

ROOT = Path(__file__).resolve().parents[2]
SLUICE = str(Path(sys.executable).with_name("sluice"))
PATIENCE_SECONDS = 150

_AGENTS = {
    "ppo": {"rollout_steps": 96, "batch_size": 32, "epochs": 2},
    "sac": {"batch_size": 16, "steps_per_update": 10, "updates_per_publish": 4},
    "dqn": {"batch_size": 16, "steps_per_update": 10, "updates_per_publish": 4},
}


def tiny(agent_type, **changes):
    """A config that trains in moments. `section__key=value` changes it."""
    config = {
        "env": {"id": "tests.toy_envs:Counting-v0"},
        "agent": {"type": agent_type, "hidden_sizes": [8], **_AGENTS[agent_type]},
        "replay": {"warmup_steps": 100, "capacity_steps": 100_000},
        "actors": {"count": 1, "envs_per_actor": 2},
        "learner": {"max_steps": 400, "compile": False, "log_interval": 50},
    }
    for name, value in copy.deepcopy(changes).items():
        section, _, key = name.rpartition("__")
        (config[section] if section else config)[key] = value
    return config


def config_flag(folder, config):
    with tempfile.NamedTemporaryFile("w", suffix=".yaml", dir=folder, delete=False) as file:
        json.dump(config, file)
    return f"--config={file.name}"


def free_ports(count):
    """The first of that many in a row, below those that the kernel hands out by itself."""
    for first in range(20_000 + os.getpid() % 1000 * 10, 32_000, count):
        with contextlib.suppress(OSError), contextlib.ExitStack() as stack:
            for port in range(first, first + count):
                stack.enter_context(socket.create_server(("127.0.0.1", port)))
            return first
    raise AssertionError("no free ports")


def until(condition, what, timeout_seconds=PATIENCE_SECONDS):
    deadline = time.monotonic() + timeout_seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.05)
    return result


class Process:
    """A command in a process group of its own, all of which is killed on the way out."""

    def __init__(self, *command, cwd=ROOT, env=None):
        self._files = [tempfile.TemporaryFile() for _ in range(2)]  # noqa: SIM115
        self.popen = subprocess.Popen(
            list(map(str, command)), cwd=cwd, env={**os.environ, **(env or {})},
            stdin=subprocess.DEVNULL, stdout=self._files[0], stderr=self._files[1],
            start_new_session=True,
        )  # fmt: skip
        self.pid = self.popen.pid

    def __enter__(self):
        return self

    def __exit__(self, error_type, *_):
        if error_type is not None:
            print(f"--- {self.popen.args}\n{self.output[-6000:]}", file=sys.stderr)
        self.kill_all()

    @property
    def stdout(self):
        return os.pread(self._files[0].fileno(), 1 << 24, 0).decode(errors="replace")

    @property
    def output(self):
        return self.stdout + os.pread(self._files[1].fileno(), 1 << 24, 0).decode(errors="replace")

    def wait(self):
        return self.popen.wait(PATIENCE_SECONDS)

    def succeeds(self):
        assert self.wait() == 0, self.output
        return self

    def says(self, text):
        until(lambda: text in self.output, repr(text))

    def group(self):
        """The live processes of its group."""
        members = []
        for process in psutil.process_iter():
            with contextlib.suppress(OSError, psutil.Error):
                if os.getpgid(process.pid) == self.pid and process.status() != "zombie":
                    members.append(process)
        return members

    def role(self, package):
        found = []
        for process in self.group():
            with contextlib.suppress(psutil.Error):
                if process.pid != self.pid and process.cmdline()[2:4] == ["-m", package]:
                    found.append(process)
        return found

    def address(self):
        """Where the server of this `sluice train` listens."""
        arguments = until(lambda: self.role("replay_server"), "the server")[0].cmdline()
        return "127.0.0.1:" + next(a for a in arguments if a.startswith("--port="))[7:]

    def kill_all(self):
        if self.popen.poll() is None or self.group():
            os.killpg(self.pid, signal.SIGKILL)
        self.popen.wait()
        until(lambda: not self.group(), "the process group to die")


def sluice(*arguments, **options):
    return Process(SLUICE, *arguments, **options)


def role(package, *arguments, **options):
    return Process(sys.executable, "-m", package, *arguments, **options)


def finished(*arguments, **options):
    """Runs `sluice` to its end."""
    with sluice(*arguments, **options) as process:
        process.wait()
    return process


def report(*arguments):
    return json.loads(finished(*arguments, "--json").stdout)


def states(address):
    """The server's state and the learner's, each None if it cannot be had now."""
    with Connection(address) as connection, contextlib.suppress(Unavailable):
        return control.read_server(connection), control.read_learner(connection)
    return None, None


def await_steps(address, steps):
    until(lambda: (state := states(address)[1]) and state.env_steps >= steps, f"{steps} steps")


def metrics(run_dir, name="metrics.jsonl"):
    return [json.loads(line) for line in (run_dir / name).read_text().splitlines()]


def fingerprint(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return {str(path): hashlib.sha256(path.read_bytes()).hexdigest() for path in files}


def journaled(run_dir):
    """The intact messages of a run's journal."""
    folder = run_dir / "replay" / journal_files.FOLDER
    try:
        index = journal_files.read_index(folder)
    except ValueError:
        index = None
    readings = journal_files.read_all(folder, index)
    return [message.decode(bytes(data)) for reading in readings for data, _ in reading.records]


def journaled_steps(run_dir):
    """The stream and the number of each `Counting` step in a run's journal."""
    rows = (m.columns["observation"][m.kinds == RowKind.STEP] for m in journaled(run_dir))
    return [(int(stream), int(number)) for part in rows for stream, number in part[:, :2].tolist()]


def logged_steps(log):
    """When each step that a `Counting` environment took was taken, by process and stream."""
    return {
        tuple(map(int, path.name.split("-"))): list(map(float, path.read_text().split()))
        for path in log.iterdir()
    }
