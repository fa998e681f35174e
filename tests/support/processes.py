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

from replay_server.durability import archived_rows, journal_files
from sluice_client.errors import Unavailable
from sluice_client.network import control
from sluice_client.network.connection import Connection
from sluice_client.wire import message
from sluice_client.wire.layout import RowKind

ROOT = Path(__file__).resolve().parents[2]
SLUICE = str(Path(sys.executable).with_name("sluice"))
PATIENCE_SECONDS = 300

_MAX_OUTPUT_BYTES = 1 << 24
_AGENTS = {
    "ppo": {"rollout_steps": 96, "batch_size": 32, "epochs": 2},
    "sac": {"batch_size": 16, "steps_per_update": 10, "updates_per_publish": 4},
    "dqn": {"batch_size": 16, "steps_per_update": 10, "updates_per_publish": 4},
}


def tiny(agent_type, **changes):
    """Returns a config that trains in moments. `section__key=value` changes it."""
    config = {
        "env": {"id": "tests.toy_envs:Counting-v0"},
        "agent": {"type": agent_type, "hidden_sizes": [8], **_AGENTS[agent_type]},
        "replay": {"warmup_steps": 100, "capacity_steps": 100_000},
        "actors": {"count": 1, "envs_per_actor": 2},
        "learner": {"max_steps": 400, "compile": False, "log_interval": 50},
    }
    for name, value in copy.deepcopy(changes).items():
        section, _, key = name.rpartition("__")
        parent = config[section] if section else config
        parent[key] = value
    return config


def config_flag(folder, config):
    """Saves a config to a new file in `folder`, and returns the `--config` flag for it."""
    with tempfile.NamedTemporaryFile("w", suffix=".yaml", dir=folder, delete=False) as file:
        json.dump(config, file)
    return f"--config={file.name}"


def free_ports(count):
    """Returns the first of `count` free ports in a row, below those that the kernel hands out."""
    for first in range(20_000 + os.getpid() % 1000 * 10, 32_000, count):
        with contextlib.suppress(OSError), contextlib.ExitStack() as stack:
            for port in range(first, first + count):
                stack.enter_context(socket.create_server(("127.0.0.1", port)))
            return first
    raise AssertionError("no free ports")


def until(condition, what, timeout_seconds=PATIENCE_SECONDS):
    """Calls `condition` until it returns something true, and returns that."""
    deadline = time.monotonic() + timeout_seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.05)
    return result


def _text_so_far(file):
    """Reads a file without moving its offset, at which another process is writing."""
    return os.pread(file.fileno(), _MAX_OUTPUT_BYTES, 0).decode(errors="replace")


class Process:
    """A command in a process group of its own, all of which is killed on the way out."""

    def __init__(self, *command, cwd=ROOT, env=None):
        self._stdout = tempfile.TemporaryFile()  # noqa: SIM115
        self._stderr = tempfile.TemporaryFile()  # noqa: SIM115
        self.popen = subprocess.Popen(
            list(map(str, command)),
            cwd=cwd,
            env={**os.environ, **(env or {})},
            stdin=subprocess.DEVNULL,
            stdout=self._stdout,
            stderr=self._stderr,
            start_new_session=True,
        )
        self.pid = self.popen.pid

    def __enter__(self):
        return self

    def __exit__(self, error_type, *_):
        if error_type is not None:
            print(f"--- {self.popen.args}\n{self.output[-6000:]}", file=sys.stderr)
        self.kill_all()

    @property
    def stdout(self):
        """What it has printed to standard output so far."""
        return _text_so_far(self._stdout)

    @property
    def output(self):
        """Its standard output so far, and then its standard error."""
        return self.stdout + _text_so_far(self._stderr)

    def wait(self):
        """Blocks until it exits, and returns its exit code."""
        return self.popen.wait(PATIENCE_SECONDS)

    def succeeds(self):
        """Blocks until it exits, asserts that the code is 0, and returns this object."""
        assert self.wait() == 0, self.output
        return self

    def says(self, text):
        """Blocks until it has printed this text."""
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
        """The processes of its group that a supervisor started as `python -P -m package`."""
        found = []
        for process in self.group():
            with contextlib.suppress(psutil.Error):
                if process.pid != self.pid and process.cmdline()[2:4] == ["-m", package]:
                    found.append(process)
        return found

    def address(self):
        """Where the server of this `sluice train` listens."""
        arguments = until(lambda: self.role("replay_server"), "the server")[0].cmdline()
        port_flag = next(argument for argument in arguments if argument.startswith("--port="))
        return "127.0.0.1:" + port_flag.removeprefix("--port=")

    def kill_all(self):
        """Kills its whole process group, and blocks until that is gone."""
        if self.popen.poll() is None or self.group():
            os.killpg(self.pid, signal.SIGKILL)
        self.popen.wait()
        until(lambda: not self.group(), "the process group to die")


def sluice(*arguments, **options):
    """Starts the `sluice` command."""
    return Process(SLUICE, *arguments, **options)


def role(package, *arguments, **options):
    """Starts a role as `python -m package`."""
    return Process(sys.executable, "-m", package, *arguments, **options)


def finished(*arguments, **options):
    """Runs `sluice` to its end."""
    with sluice(*arguments, **options) as process:
        process.wait()
    return process


def report(*arguments):
    """Runs `sluice` with `--json`, and returns the object that it prints."""
    return json.loads(finished(*arguments, "--json").stdout)


def states(address):
    """The server's state and the learner's, each None if it cannot be had now."""
    with Connection(address) as connection, contextlib.suppress(Unavailable):
        return control.read_server(connection), control.read_learner(connection)
    return None, None


def await_steps(address, steps):
    """Blocks until the learner at this server has counted that many steps."""

    def reached():
        _, learner = states(address)
        return learner is not None and learner.env_steps >= steps

    until(reached, f"{steps} steps")


def metrics(run_dir, name="metrics.jsonl"):
    """The records in one of a run's files of JSON lines."""
    return [json.loads(line) for line in (run_dir / name).read_text().splitlines()]


def fingerprint(folder, pattern="*"):
    """The hash of each file under a folder whose name fits the pattern, by its path."""
    files = (path for path in folder.rglob(pattern) if path.is_file())
    return {str(path): hashlib.sha256(path.read_bytes()).hexdigest() for path in files}


def journaled(run_dir):
    """The intact rows of a run's journal as messages, with any that it has twice."""
    folder = run_dir / "replay" / journal_files.FOLDER
    try:
        index = journal_files.read_index(folder)
    except ValueError:
        index = None
    numbers = (index or journal_files.stand_in_for_index(folder)).archive_files
    archived = [rows.message for rows in archived_rows.read_all(folder, numbers, lambda *_: None)]
    readings = journal_files.read_all(folder, index)
    saved = [message.decode(bytes(data)) for reading in readings for data, _ in reading.records]
    return archived + saved


def journaled_steps(run_dir):
    """The stream and the number of each `Counting` step in a run's journal."""
    steps = []
    for saved in journaled(run_dir):
        observations = saved.columns["observation"][saved.kinds == RowKind.STEP]
        steps += [(int(stream), int(number)) for stream, number in observations[:, :2].tolist()]
    return steps


def logged_steps(log):
    """When each step that a `Counting` environment took was taken, by process and stream."""
    times = {}
    for path in log.iterdir():
        process_and_stream = tuple(map(int, path.name.split("-")))
        times[process_and_stream] = list(map(float, path.read_text().split()))
    return times
