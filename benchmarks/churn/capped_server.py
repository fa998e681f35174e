"""Runs a replay server in another process, with a cap on its memory."""

import contextlib
import resource
import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import psutil

from replay_server.backend.listener import reserved_port
from sluice_client.network import control
from sluice_client.network.connection import Connection
from sluice_client.waiting import Wait
from sluice_client.wire.state import ServerState

from .. import harness

# As `ulimit -v` and `ulimit -d`. Both count memory that is only reserved, so they are stricter than
# a container's limit of the same size.
LIMITS = {"address_space": resource.RLIMIT_AS, "data": resource.RLIMIT_DATA}

_START_SECONDS = 600


class ServerDied(Exception):
    """The server ended before it was told to."""


class CappedServer:
    """A running server, and what can be measured of it."""

    def __init__(self, child: subprocess.Popen, connection: Connection) -> None:
        self.address = connection.address
        self._child = child
        self._connection = connection

    def state(self) -> ServerState:
        """Waits until the server is serving, and returns its state. Raises `ServerDied`."""
        wait = Wait("the server to answer", timeout_seconds=_START_SECONDS)
        while self._child.poll() is None:
            with contextlib.suppress(ConnectionError):
                state = control.read_server(self._connection)
                if state is not None:
                    return state
            wait.pause()
        raise ServerDied(f"The server died, with status {self._child.returncode}.")

    def megabytes(self, *, peak: bool = False) -> float:
        """The server's resident memory, now or at its highest."""
        self.state()
        status = Path(f"/proc/{self._child.pid}/status").read_text()
        key = "VmHWM:" if peak else "VmRSS:"
        kilobytes = status.partition(key)[2].split()[0]
        return int(kilobytes) * 1024 / 1e6

    def cpu_seconds(self) -> float:
        """The processor time that the server has used."""
        times = psutil.Process(self._child.pid).cpu_times()
        return times.user + times.system

    def kill(self) -> None:
        """Ends the server as a crash would."""
        self._child.kill()


@contextlib.contextmanager
def capped_server(
    config: dict[str, Any], run_dir: Path, cap_bytes: int, capped: str
) -> Iterator[CappedServer]:
    """Starts a server under one of the `LIMITS`, and waits until it has restored its replay."""
    with contextlib.ExitStack() as stack:
        path = stack.enter_context(harness.config_file(config))
        port = stack.enter_context(reserved_port())
        flags = [f"--config={path}", f"--port={port}", f"--run_dir={run_dir}"]
        child = stack.enter_context(harness.process("-m", "replay_server", *flags))
        # Python is still starting, so the cap is there before the server looks for one.
        resource.prlimit(child.pid, LIMITS[capped], (cap_bytes, cap_bytes))
        server = CappedServer(child, stack.enter_context(Connection(f"127.0.0.1:{port}")))
        server.state()
        yield server
