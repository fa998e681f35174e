"""Gets the main thread out of an environment that hangs or, failing that, ends the process."""

import contextlib
import faulthandler
import logging
import os
import signal
import threading
from collections.abc import Callable, Iterator

_log = logging.getLogger("sluice")

_TICK_SECONDS = 0.1
_ESCAPE_SECONDS = 3.0


class Hung(BaseException):
    """Not an `Exception`, which an environment's own handlers might swallow."""


class Watchdog:
    """Enter it round each call to an environment."""

    def __init__(self, timeout_seconds: float, before_exit: Callable[[], None]) -> None:
        self._timeout_ticks = max(round(timeout_seconds / _TICK_SECONDS), 1)
        self._before_exit = before_exit
        self._calls = 0
        self._inside = False
        self._overdue_call: int | None = None

    def __enter__(self) -> None:
        self._calls += 1
        self._inside = True

    def __exit__(self, *_: object) -> None:
        self._inside = False

    @contextlib.contextmanager
    def running(self) -> Iterator["Watchdog"]:
        done = threading.Event()
        previous = signal.signal(signal.SIGUSR2, self._interrupt)
        thread = threading.Thread(target=self._watch, args=(done,), daemon=True)
        thread.start()
        try:
            yield self
        finally:
            done.set()
            thread.join()
            signal.signal(signal.SIGUSR2, previous)

    def _interrupt(self, *_: object) -> None:
        if self._inside and self._overdue_call == self._calls:
            raise Hung

    def _watch(self, done: threading.Event) -> None:
        # It counts ticks, not time, so a process that was suspended does not seem to have hung.
        call, ticks = -1, 0
        while not done.wait(_TICK_SECONDS):
            ticks = ticks + 1 if self._inside and call == self._calls else 0
            call = self._calls
            if ticks == self._timeout_ticks:
                self._overdue_call = call
                signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGUSR2)
            elif ticks == self._timeout_ticks + round(_ESCAPE_SECONDS / _TICK_SECONDS):
                _log.error("An environment hangs in native code (env.step_timeout_seconds), "
                           "so this actor flushes and exits.")  # fmt: skip
                faulthandler.dump_traceback()
                self._before_exit()
                os._exit(1)
