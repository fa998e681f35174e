"""Turns Ctrl-C, SIGTERM and the loss of a supervisor into a request to stop."""

import contextlib
import ctypes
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
    sets the events. Any thread may read this object or wait on it.

    Attributes:
        supervised: Whether this process has a supervisor.
        exit_code: What to exit with after stopping, which tells the signal.
        confirmed: Is set once the supervisor too has asked for the stop or has died, and at the
            first signal if there is none. Ctrl-C reaches all roles at once, but their supervisor
            asks each only when it is that one's turn to exit.
    """

    def __init__(self, supervisor: Supervisor | None) -> None:
        super().__init__()
        self.supervised = supervisor is not None
        self.exit_code = exit_codes.after_signal(signal.SIGTERM)
        self.confirmed = threading.Event()
        self._supervisor = supervisor
        self._has_something_to_save = True
        self._user_has_signalled = False
        self._orphaned_at: float | None = None

        self._wakeup_pipe, write_end = os.pipe()
        os.set_blocking(write_end, False)
        signal.set_wakeup_fd(write_end, warn_on_full_buffer=False)
        self._signals = set(_STOP_SIGNALS)
        if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # nohup has it ignored.
            self._signals.add(signal.SIGHUP)
        for number in self._signals:
            signal.signal(number, _leave_to_watcher)
        # A child starts with these blocked: see `stop_signals_blocked`.
        signal.pthread_sigmask(signal.SIG_UNBLOCK, self._signals)
        threading.Thread(target=self._watch, name="sluice-signals", daemon=True).start()

    @contextlib.contextmanager
    def nothing_to_save(self) -> Iterator[None]:
        """Marks a stretch in which the process may just be ended. Enter it in the main thread.

        Unless there is a supervisor, a second Ctrl-C or SIGTERM then kills the process. That works
        even while native code holds the GIL, and so keeps the watcher from seeing the first.
        """
        if not self._has_something_to_save:  # This stretch is inside another.
            yield
            return
        user_signals = () if self.supervised else (signal.SIGINT, signal.SIGTERM)
        self._has_something_to_save = False
        for number in user_signals:
            _handle_only_once(number)
        try:
            yield
        finally:
            for number in user_signals:
                signal.signal(number, _leave_to_watcher)
            self._has_something_to_save = True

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
            if not self._user_has_signalled:
                self.exit_code = exit_codes.after_signal(number)
            self._tell_user()
            self._user_has_signalled = True
        self.set()
        if number == SUPERVISOR_SIGNAL or not self.supervised:
            self.confirmed.set()

    def _tell_user(self) -> None:
        if not self._has_something_to_save:
            return
        if self._user_has_signalled:
            _log.warning("A save is under way; this will exit as soon as it is done.")
        elif not self.supervised:
            _log.warning("Stopping: flushing and saving first.")

    def _handle_lost_supervisor(self) -> None:
        self.set()
        self.confirmed.set()
        if self._orphaned_at is None:
            self._orphaned_at = time.monotonic()
        if time.monotonic() - self._orphaned_at > _ORPHAN_GRACE_SECONDS:
            os._exit(exit_codes.CRASH)  # Nobody is left to end this process.


def _leave_to_watcher(*_: object) -> None:
    """Does nothing. Python writes a signal to the wake-up pipe only if it has a handler."""


def _handle_only_once(number: int) -> None:
    """Has the kernel restore a signal's default action once it has run the present handler."""
    get_handler = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.c_int)(
        ("PyOS_getsig", ctypes.pythonapi)
    )
    ctypes.CDLL(None).sysv_signal(number, ctypes.c_void_p(get_handler(number)))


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
