"""The user's side of a server's process: starts it, relays its log, and stops it."""

import contextlib
import logging
import os
import signal
import socket
import threading
from collections.abc import Iterator

from sluice_client.errors import SluiceError
from sluice_client.host_process.exit_hook import ExitHook
from sluice_client.host_process.forks import call_in_forked_child
from sluice_client.waiting import Wait

from . import messages
from .launch import launch

_log = logging.getLogger("sluice")

_POLL_SECONDS = 0.5
_QUIET_SECONDS = 30.0  # The server itself says when restoring or saving takes long.


class ServerProcess:
    """A server in a child process. Making one blocks until it serves, or raises what stopped it.

    The server is closed when this process ends. If this process is killed, the server notices,
    saves and ends. A forked child that inherits this object cannot stop the server.

    Threads: the relay thread alone reads the socket and waits for the process. It sets `_started`
    and `_failures` before the events that announce them. Any thread may call `close`.

    Attributes:
        address: Where clients on this machine reach the server, as HOST:PORT.
        port: The port that it listens on.
    """

    def __init__(self, start: messages.Start) -> None:
        request = messages.encode(start)
        self._owner_pid = os.getpid()
        self._started: messages.Started | None = None
        self._failures: list[Exception] = []  # One at most, which one caller pops and raises.
        self._start_is_over = threading.Event()
        self._has_ended = threading.Event()
        self._is_abandoned = False
        self._connection, childs_end = socket.socketpair()
        self._connection.settimeout(_POLL_SECONDS)
        call_in_forked_child(self, ServerProcess._leave_to_parent)
        with childs_end:
            self._process = launch(childs_end)
        try:
            threading.Thread(
                target=self._relay, args=(request,), name="sluice-server", daemon=True
            ).start()
            _await(self._start_is_over, "the replay server to start")
        except BaseException:  # After Ctrl-C, nobody would hold the server to close it.
            self._is_abandoned = True
            self._process.kill()
            self._process.wait()
            raise
        if self._started is None:
            raise self._failures.pop()
        self.address: str = self._started.address
        self.port: int = self._started.port
        self._exit_hook: ExitHook = ExitHook(self.close, is_last=True)

    def close(self) -> None:
        """Blocks until the server has saved and ended. The first call raises its failure, if any.

        After an interrupt the server goes on saving, and another call, or the exit, waits for it.
        """
        if os.getpid() != self._owner_pid:
            return
        with contextlib.suppress(OSError):  # The process has ended.
            self._connection.shutdown(socket.SHUT_WR)
        _await(self._has_ended, "the replay server to save and stop")
        self._exit_hook.cancel()
        try:
            failure = self._failures.pop()
        except IndexError:
            return
        raise failure

    def _leave_to_parent(self) -> None:
        self._connection.close()

    # The methods below run in the relay thread.

    def _relay(self, request: bytes) -> None:
        ended = None
        try:
            self._send(request)
            for event in self._events():
                if isinstance(event, messages.Logged):
                    _log.log(event.level, "%s", event.text)
                elif isinstance(event, messages.Started):
                    self._started = event
                    self._start_is_over.set()
                else:
                    ended = event
                    break
        finally:
            self._connection.close()
            self._record_end(ended, self._process.wait())
            self._has_ended.set()
            self._start_is_over.set()

    def _send(self, request: bytes) -> None:
        """Blocks until the socket has taken the request, or the process has died."""
        with contextlib.suppress(ConnectionError):
            while request and self._process.poll() is None:
                with contextlib.suppress(TimeoutError):
                    sent = self._connection.send(request, socket.MSG_NOSIGNAL)
                    request = request[sent:]

    def _events(self) -> Iterator[messages.Event]:
        rest = b""
        while received := self._receive():
            *lines, rest = (rest + received).split(b"\n")
            yield from map(messages.decode_event, lines)

    def _receive(self) -> bytes:
        """Blocks for the next bytes. There are none once the process has died."""
        while True:
            # A worker that was forked during the launch may hold the other end open.
            was_running = self._process.poll() is None
            try:
                return self._connection.recv(messages.BYTES_PER_READ)
            except ConnectionError:
                return b""
            except TimeoutError:
                if not was_running:
                    return b""

    def _record_end(self, ended: messages.Ended | None, exit_code: int) -> None:
        if ended is None:
            error = _sudden_end(exit_code)
            self._failures.append(error)
            if self._started is not None and not self._is_abandoned:
                _log.error("%s", error)
        elif ended.failure is not None:
            self._failures.append(ended.failure.to_exception())


def _await(event: threading.Event, what: str) -> None:
    wait = Wait(what, quiet_seconds=_QUIET_SECONDS)
    while not event.wait(_POLL_SECONDS):
        wait.check()


def _sudden_end(exit_code: int) -> SluiceError:
    if exit_code == -signal.SIGKILL:
        how = "was ended by SIGKILL. If memory ran out, lower replay.capacity_steps."
    elif exit_code < 0:
        how = f"was ended by signal {-exit_code}. See standard error for the cause."
    else:
        how = f"exited with code {exit_code}. See standard error for the cause."
    return SluiceError(f"The replay server's process {how}")
