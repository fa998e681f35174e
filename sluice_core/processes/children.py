"""A child process that is restarted if it crashes or freezes."""

import logging
import math
import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Sequence

from . import exit_codes, heartbeat
from .child_environment import child_environment
from .launch_folder import LAUNCH_FOLDER
from .output_relay import relay_output
from .restarts import RestartPolicy
from .stopping import SUPERVISOR_SIGNAL, stop_signals_blocked

_log = logging.getLogger("sluice")

_RELAY_JOIN_SECONDS = 2.0


class Child:
    """Runs `python -m package` with the given arguments, and runs it again after a crash.

    The process starts at once. Its owner must call `poll` several times a second, and must end it,
    as a `ChildGroup` does.

    The owner's thread calls every method and owns all state. A relay thread owns only the pipe of
    the process's output, and calls `show` with each line.

    Args:
        max_restarts: How often it may be restarted, as `RestartPolicy` counts that.
        max_silence_seconds: For how long it may send no heartbeat before it is killed as frozen.

    Attributes:
        name: What the log calls it, such as "actor 0".
        exit_code: None until it has ended for good. Negative if a signal killed it, and that of
            a crash if other code than Sluice's made it exit.
        restart_count: How many restarts it has needed, including one that is still to be made.
    """

    # These belong to the current process, and are replaced at each restart.
    _process: subprocess.Popen[bytes]
    _relay_thread: threading.Thread
    _heartbeats: heartbeat.Receiver
    _silence: heartbeat.SilenceTimer

    def __init__(
        self,
        name: str,
        package: str,
        arguments: Sequence[str],
        show: Callable[[str], None],
        *,
        max_restarts: int,
        max_silence_seconds: float = math.inf,
    ) -> None:
        self.name = name
        self.exit_code: int | None = None
        self.restart_count = 0
        self._package = package
        # -P keeps the working folder from shadowing the package.
        self._command = [sys.executable, "-P", "-m", package, *arguments]
        self._show = show
        self._max_silence_seconds = max_silence_seconds
        self._restarts = RestartPolicy(max_restarts)
        self._restart_at: float | None = None
        self._stopping = False
        self._start()

    @property
    def failed(self) -> bool:
        """Whether it has ended for good, and neither finished nor stopped on request."""
        return self.exit_code is not None and exit_codes.is_failure(self.exit_code)

    def poll(self) -> None:
        """Notices an exit, makes a restart that is due, or kills a process that has frozen.

        After an exit, it blocks for up to two seconds while the last output is relayed.
        """
        if self.exit_code is not None:
            return
        if self._restart_at is not None:
            self._restart_if_due(self._restart_at)
            return
        code = self._process.poll()
        if code is None:
            self._kill_if_frozen()
            return
        # A process that an environment started may hold the output's pipe open.
        self._relay_thread.join(_RELAY_JOIN_SECONDS)
        self._heartbeats.close()
        self._handle_exit(code)

    def request_stop(self) -> None:
        """Asks the process to save and exit, without waiting. It will not be restarted."""
        if not self._stopping:
            self._stopping = True
            self._process.send_signal(SUPERVISOR_SIGNAL)
            self._process.send_signal(signal.SIGCONT)  # In case it is suspended.

    def kill(self) -> None:
        """Kills the process for good, and blocks until it is gone."""
        self._stopping = True
        self._process.kill()
        self._process.wait()
        self.poll()

    def _start(self) -> None:
        our_end, childs_end = heartbeat.open_pipe()
        self._heartbeats = heartbeat.Receiver(our_end)
        self._silence = heartbeat.SilenceTimer(time.monotonic())
        try:
            with stop_signals_blocked():
                self._process = subprocess.Popen(
                    self._command,
                    cwd=LAUNCH_FOLDER,
                    env=child_environment(self._package, childs_end),
                    pass_fds=[childs_end],
                    stdin=subprocess.DEVNULL,
                    stdout=subprocess.PIPE,
                    stderr=subprocess.STDOUT,
                )
        finally:
            os.close(childs_end)
        self._relay_thread = threading.Thread(
            target=relay_output, args=(self._process.stdout, self.name, self._show), daemon=True
        )
        self._relay_thread.start()

    def _restart_if_due(self, restart_at: float) -> None:
        if self._stopping:
            self.exit_code = exit_codes.after_signal(signal.SIGTERM)
        elif time.monotonic() >= restart_at:
            self._restart_at = None
            self._start()

    def _kill_if_frozen(self) -> None:
        self._silence.advance(time.monotonic())
        if self._heartbeats.receive():
            self._silence.reset()
        if self._silence.seconds > self._max_silence_seconds:
            _log.error(
                "%s has been frozen for %.0f s (env.step_timeout_seconds). Killing it.",
                self.name,
                self._silence.seconds,
            )
            self._process.kill()
            self._silence.reset()

    def _handle_exit(self, code: int) -> None:
        """Either schedules a restart or sets `exit_code`."""
        if code < 0:
            how = f"was ended by signal {-code}"
        elif exit_codes.restart_may_help(code):
            how = f"failed with exit code {code}"
        elif self._heartbeats.has_farewell:
            self.exit_code = code
            return
        else:
            how = f"was ended by a call of exit({code}) in its environment or another library"
            code = exit_codes.CRASH
        if self._stopping:
            _log.error("%s %s.", self.name, how)
            self.exit_code = code
            return
        now = time.monotonic()
        delay = self._restarts.record_crash(now)
        if delay is None:
            _log.error(
                "%s %s, and has used its %d restarts (max_restarts). Its first error is above.",
                self.name,
                how,
                self._restarts.max_restarts,
            )
            self.exit_code = code
            return
        _log.warning("%s %s. Restarting it in %.2g s.", self.name, how, delay)
        self.restart_count += 1
        self._restart_at = now + delay
