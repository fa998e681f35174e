"""Turns Ctrl-C, SIGTERM and the loss of a supervisor into a request to stop."""

import contextlib
import logging
import os
import select
import signal
import sys
import threading
import time
from collections.abc import Iterator
from typing import NamedTuple, NoReturn

from . import exit_codes, heartbeat

_log = logging.getLogger("sluice")

# A supervisor passes a stop on with this, so that it does not count as the user's second signal.
SUPERVISOR_SIGNAL = signal.SIGUSR1

_STOP_SIGNALS = frozenset({signal.SIGINT, signal.SIGTERM, SUPERVISOR_SIGNAL})
_HEARTBEAT_SECONDS = 0.25
_ORPHAN_GRACE_SECONDS = 60.0
_SIGNALS_PER_READ = 64


class Supervisor(NamedTuple):
    """The Sluice process that started this one, and restarts it if it crashes."""

    pid: int
    heartbeat_pipe: int


class StopRequest(threading.Event):
    """An event that is set at the first signal, or when this process's supervisor dies.

    Later signals only say that a save is under way. Make one, in the main thread, and it lasts as
    long as the process.

    Python runs no handler while the main thread is inside TensorFlow or Reverb, so a watcher thread
    reads the signals from the wake-up pipe. That thread also sends the heartbeat, and it alone
    changes this object. Any thread may read it or wait on it.

    Attributes:
        supervised: Whether this process has a supervisor.
        exit_code: What to exit with after stopping, which tells the signal.
    """

    def __init__(self, supervisor: Supervisor | None) -> None:
        super().__init__()
        self.supervised = supervisor is not None
        self.exit_code = exit_codes.after_signal(signal.SIGTERM)
        self._supervisor = supervisor
        self._user_has_signalled = False
        self._orphaned_at: float | None = None

        self._wakeup_pipe, write_end = os.pipe()
        os.set_blocking(write_end, False)
        signal.set_wakeup_fd(write_end, warn_on_full_buffer=False)
        self._signals = set(_STOP_SIGNALS)
        if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # nohup has it ignored.
            self._signals.add(signal.SIGHUP)
        for number in self._signals:
            signal.signal(number, lambda *_: None)
        # A child starts with these blocked: see `stop_signals_blocked`.
        signal.pthread_sigmask(signal.SIG_UNBLOCK, self._signals)
        threading.Thread(target=self._watch, name="sluice-signals", daemon=True).start()

    def end_process(self, code: int) -> NoReturn:
        """Exits at once, and tells the supervisor that the code is meant. Any thread may call it.

        It runs no clean-up. TensorFlow's and gRPC's threads can hang or abort an orderly exit, and
        a thread left by an environment would hold it up for ever.
        """
        try:
            sys.stdout.flush()
            sys.stderr.flush()
        finally:
            if self._supervisor is not None:
                heartbeat.send_farewell(self._supervisor.heartbeat_pipe)
            os._exit(code)

    def _watch(self) -> None:
        while True:
            readable, _, _ = select.select([self._wakeup_pipe], [], [], _HEARTBEAT_SECONDS)
            if readable:
                for number in os.read(self._wakeup_pipe, _SIGNALS_PER_READ):
                    if number in self._signals:
                        self._handle_signal(number)
            if self._supervisor is not None:
                heartbeat.send(self._supervisor.heartbeat_pipe)
                if os.getppid() != self._supervisor.pid:
                    self._handle_lost_supervisor()

    def _handle_signal(self, number: int) -> None:
        if number != SUPERVISOR_SIGNAL:
            if self._user_has_signalled:
                _log.warning("A save is under way; this will exit as soon as it is done.")
            else:
                self.exit_code = exit_codes.after_signal(number)
                if not self.supervised:
                    _log.warning("Stopping: flushing and saving first.")
            self._user_has_signalled = True
        self.set()

    def _handle_lost_supervisor(self) -> None:
        self.set()
        if self._orphaned_at is None:
            self._orphaned_at = time.monotonic()
        if time.monotonic() - self._orphaned_at > _ORPHAN_GRACE_SECONDS:
            os._exit(exit_codes.CRASH)  # Nobody is left to end this process.


@contextlib.contextmanager
def stop_signals_blocked() -> Iterator[None]:
    """Blocks the signals that ask for a stop, in this thread and in any process that it starts.

    A child's `StopRequest` unblocks them, so none that comes while the child starts up is lost.
    """
    earlier_mask = signal.pthread_sigmask(signal.SIG_BLOCK, _STOP_SIGNALS)
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, earlier_mask)
