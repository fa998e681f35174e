"""Role processes: started, relayed, restarted with back-off, and stopped."""

import collections
import contextlib
import logging
import math
import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Sequence
from typing import IO

from sluice_client.errors import ConfigError, SluiceError, WaitTimeout
from sluice_client.waiting import Wait
from sluice_core.config.schema import Config
from sluice_core.log_filter import HARMLESS_LINE

from .child_environment import child_environment
from .stopping import SIGNALS, SUPERVISOR_SIGNAL

_log = logging.getLogger("sluice")

ACTOR_STOP_SECONDS = 20.0

_RESTART_WINDOW_SECONDS = 600.0
_STOPPED = {0, *(128 + number for number in (*SIGNALS, signal.SIGHUP))}
_FINAL = {ConfigError.exit_code, SluiceError.exit_code}


class Child:
    """One role, across its restarts."""

    _process: subprocess.Popen[bytes]
    _relay: threading.Thread
    _silence: float
    _felt_at: float

    def __init__(
        self,
        name: str,
        package: str,
        arguments: Sequence[str],
        config: Config,
        show: Callable[[str], None],
    ) -> None:
        self.name = name
        self.exit_code: int | None = None  # Set once it has ended and will not be restarted.
        self._package = package
        # -P keeps the working folder from shadowing the package.
        self._command = [sys.executable, "-P", "-m", package, *arguments]
        self._max_restarts = config.max_restarts
        # An environment that hangs while it holds the GIL also stops the actor's own watchdog.
        env = config.env if package == "actors" else None
        self._frozen_seconds = math.inf if env is None else env.step_timeout_seconds + 10
        self._show = show
        self._deaths: collections.deque[float] = collections.deque()
        self._restart_at: float | None = None
        self._stopping = False
        self._start()

    @property
    def failed(self) -> bool:
        return self.exit_code is not None and self.exit_code not in _STOPPED

    def poll(self) -> None:
        """Notices an exit, and restarts after one that a restart may cure."""
        if self.exit_code is not None:
            return
        if self._restart_at is not None:
            if self._stopping:
                self.exit_code = 128 + signal.SIGTERM
            elif time.monotonic() >= self._restart_at:
                self._restart_at = None
                self._start()
        elif (code := self._process.poll()) is not None:
            self._relay.join(2.0)  # A process that an environment started may hold the pipe open.
            os.close(self._pulse)
            self._ended(code)
        else:
            self._feel_pulse()

    def request_stop(self) -> None:
        if not self._stopping:
            self._stopping = True
            self._process.send_signal(SUPERVISOR_SIGNAL)
            self._process.send_signal(signal.SIGCONT)

    def kill(self) -> None:
        self._stopping = True
        self._process.kill()
        self._process.wait()
        self.poll()

    def _feel_pulse(self) -> None:
        now = time.monotonic()
        # Time for which this process was suspended too does not count.
        self._silence += min(now - self._felt_at, 1.0)
        self._felt_at = now
        with contextlib.suppress(BlockingIOError):
            os.read(self._pulse, 1 << 16)
            self._silence = 0.0
        if self._silence > self._frozen_seconds:
            _log.error("%s has been frozen for %.0f s (env.step_timeout_seconds). Killing it.",
                       self.name, self._silence)  # fmt: skip
            self._process.kill()
            self._silence = 0.0

    def _start(self) -> None:
        self._pulse, theirs = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        self._silence, self._felt_at = 0.0, time.monotonic()
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, {*SIGNALS, SUPERVISOR_SIGNAL})
        try:
            self._process = subprocess.Popen(
                self._command,
                env=child_environment(self._package, theirs),
                pass_fds=[theirs],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
            )
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)
            os.close(theirs)
        self._relay = threading.Thread(target=self._copy, args=(self._process.stdout,), daemon=True)
        self._relay.start()

    def _copy(self, output: IO[bytes]) -> None:
        with output:
            for raw in output:
                if not HARMLESS_LINE.search(line := raw.decode(errors="replace").rstrip()):
                    with contextlib.suppress(OSError):  # The child must not block on a full pipe.
                        self._show(f"[{self.name}] {line}")

    def _ended(self, code: int) -> None:
        if code in _STOPPED or code in _FINAL:
            self.exit_code = code
            return
        now = time.monotonic()
        self._deaths.append(now)
        while now - self._deaths[0] > _RESTART_WINDOW_SECONDS:
            self._deaths.popleft()
        how = f"was ended by signal {-code}" if code < 0 else f"failed with exit code {code}"
        if self._stopping:
            _log.error("%s %s.", self.name, how)
            self.exit_code = code
        elif len(self._deaths) > self._max_restarts:
            _log.error(
                "%s %s, and has used its %d restarts (max_restarts). Its first error is above.",
                self.name, how, self._max_restarts,
            )  # fmt: skip
            self.exit_code = code
        else:
            delay = min(0.25 * 2 ** min(len(self._deaths) - 1, 8), 8.0)
            _log.warning("%s %s. Restarting it in %.2g s.", self.name, how, delay)
            self._restart_at = now + delay


def stop_all(group: Sequence[Child], timeout_seconds: float | None) -> None:
    """Asks the children to stop, and kills those that have not by the deadline."""
    for child in group:
        child.request_stop()
    for child in group:
        wait = Wait(f"{child.name} to save and exit", timeout_seconds=timeout_seconds,
                    quiet_seconds=10.0)  # fmt: skip
        try:
            child.poll()
            while child.exit_code is None:
                wait.pause()
                child.poll()
        except WaitTimeout as error:
            _log.error("%s Killing it.", error)
            child.kill()
            timeout_seconds = 1.0  # The others have had as long.


def failure_code(group: Sequence[Child]) -> int | None:
    """The exit code for a supervisor one of whose children has failed."""
    codes = {child.exit_code for child in group if child.failed}
    return min(_FINAL.intersection(codes), default=1) if codes else None
