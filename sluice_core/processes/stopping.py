"""Turns Ctrl-C, SIGTERM and the loss of a supervising parent into a request to stop."""

import contextlib
import logging
import os
import select
import signal
import threading
import time
from typing import NamedTuple

_log = logging.getLogger("sluice")

SIGNALS = (signal.SIGINT, signal.SIGTERM)
# A supervisor passes a stop on with this, so that it does not count as the user's second signal.
SUPERVISOR_SIGNAL = signal.SIGUSR1
_ORPHAN_GRACE_SECONDS = 60.0


class Parent(NamedTuple):
    pid: int
    pulse_pipe: int  # A byte now and then tells the parent that Python still runs here.


class StopRequest(threading.Event):
    """Set at the first signal. Later signals only say that a save is under way.

    Python runs no handler while the main thread is inside TensorFlow or Reverb, so a thread reads
    the signals from the wake-up pipe. It lasts as long as the process.
    """

    def __init__(self, parent: Parent | None) -> None:
        super().__init__()
        self.supervised = parent is not None
        self.exit_code = 128 + signal.SIGTERM
        self._parent = parent
        self._signalled = False
        self._pipe, write_end = os.pipe()
        os.set_blocking(write_end, False)
        signal.set_wakeup_fd(write_end, warn_on_full_buffer=False)
        self._handled = {*SIGNALS, SUPERVISOR_SIGNAL}
        if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # As under nohup.
            self._handled.add(signal.SIGHUP)
        for number in self._handled:
            signal.signal(number, lambda *_: None)
        # A supervisor starts its children with these blocked, so that none is lost on the way here.
        signal.pthread_sigmask(signal.SIG_UNBLOCK, self._handled)
        threading.Thread(target=self._watch, name="sluice-signals", daemon=True).start()

    def _watch(self) -> None:
        orphaned_at = None
        while True:
            if select.select([self._pipe], [], [], 0.25)[0]:
                for number in os.read(self._pipe, 64):
                    if number in self._handled:
                        self._receive(number)
            if self._parent is None:
                continue
            with contextlib.suppress(OSError):
                os.write(self._parent.pulse_pipe, b".")
            if os.getppid() != self._parent.pid:
                self.set()
                orphaned_at = orphaned_at or time.monotonic()
                if time.monotonic() - orphaned_at > _ORPHAN_GRACE_SECONDS:
                    os._exit(1)  # Nobody is left to end this process.

    def _receive(self, number: int) -> None:
        if number != SUPERVISOR_SIGNAL:
            if self._signalled:
                _log.warning("A save is under way; this will exit as soon as it is done.")
            else:
                self.exit_code = 128 + number
                if not self.supervised:
                    _log.warning("Stopping: flushing and saving first.")
            self._signalled = True
        self.set()
