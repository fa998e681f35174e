"""Runs `sluice server` for tests whose own Python may have nothing of Sluice but the client."""

import contextlib
import json
import os
import signal
import socket
import subprocess
import sys
import tempfile
import time

from sluice_client import Buffer

PATIENCE_SECONDS = 120
# Where only the client is installed, this names a Python that has the rest.
PYTHON = os.environ.get("SLUICE_TEST_SERVER_PYTHON", sys.executable)


class Server:
    """A server in a process of its own, which keeps its port when it is started again."""

    def __init__(self, run_dir=None, **buffers):
        self._port_holder = socket.socket()  # It does not listen, so the server can bind too.
        self._port_holder.bind(("127.0.0.1", 0))
        self._port_holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        port = self._port_holder.getsockname()[1]
        self.address = f"127.0.0.1:{port}"
        self._command = [PYTHON, "-m", "replay_server", f"--port={port}"]
        if run_dir is not None:
            self._command.append(f"--run_dir={run_dir}")
        self._output = tempfile.TemporaryFile("a+")  # noqa: SIM115
        self._process = None
        self.start(*([f"--set=replay.buffers={json.dumps(buffers)}"] if buffers else []))

    def __enter__(self):
        return self

    def __exit__(self, error_type, *_):
        self.kill()
        if error_type is not None:
            print(f"--- the server\n{self.output}", file=sys.stderr)
        self._output.close()
        self._port_holder.close()

    @property
    def output(self):
        """All that it has printed, over all its starts."""
        self._output.seek(0)
        return self._output.read()

    def start(self, *flags):
        """Blocks until it serves. Without flags, it has the config that its run folder saved."""
        self._process = subprocess.Popen(
            [*self._command, *flags], stdout=self._output, stderr=self._output
        )

        def is_serving():
            assert self._process.poll() is None, self.output
            try:
                Buffer(self.address, timeout_seconds=0.5).close()
            except TimeoutError:
                return False
            return True

        try:
            until(is_serving, "the server")
        except BaseException:
            self.kill()
            raise

    def kill(self):
        """Ends it as a crash would."""
        self._process.kill()
        self._process.wait()

    def stop(self):
        """Ends it in order."""
        self._process.send_signal(signal.SIGTERM)
        assert self._process.wait(PATIENCE_SECONDS) == 0, self.output


@contextlib.contextmanager
def server_with_storage(storage, **buffers):
    """A `Server` that keeps in this storage those of its buffers that can be on disk."""
    if storage == "memory":
        with Server(**buffers) as server:
            yield server
        return
    for name, settings in buffers.items():
        if not (settings.get("queue") or settings.get("read_once")):
            buffers[name] = settings | {"storage": "disk"}
    with tempfile.TemporaryDirectory() as run_dir, Server(run_dir, **buffers) as server:
        yield server


def until(condition, what):
    """Calls `condition` until it returns something true, and returns that."""
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not (result := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.02)
    return result
