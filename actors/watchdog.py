"""Gets the main thread out of an environment that hangs or, failing that, ends the process."""

import contextlib
import faulthandler
import logging
import os
import signal
import threading
from collections.abc import Callable, Iterator
from typing import Self

_log = logging.getLogger("sluice")

_TICK_SECONDS = 0.1
_ESCAPE_SECONDS = 3.0  # How long the main thread has to react to the signal.


class Hung(BaseException):
    """Raised inside a call to an environment that has taken too long.

    It is not an `Exception`, which the environment's own handlers might swallow.
    """


class Watchdog:
    """Puts a time limit on calls to environments.

    Start it with `with watchdog.running():`, and put `with watchdog:` round each call. A call that
    takes too long gets a signal, whose handler raises `Hung`. Python cannot run the handler while
    native code hangs, so if the call still does not end, the watchdog ends the process.

    Threads: the main thread makes the calls, and alone writes `_call_number` and `_is_in_call`.
    The watchdog's thread reads those, and alone writes `_overdue_call`.

    Args:
        timeout_seconds: The limit for one call.
        before_exit: Called in the watchdog's thread just before it ends the process.
    """

    def __init__(self, timeout_seconds: float, before_exit: Callable[[], None]) -> None:
        self._interrupt_ticks = max(round(timeout_seconds / _TICK_SECONDS), 1)
        self._exit_ticks = self._interrupt_ticks + round(_ESCAPE_SECONDS / _TICK_SECONDS)
        self._before_exit = before_exit
        self._call_number = 0
        self._is_in_call = False
        self._overdue_call: int | None = None

    def __enter__(self) -> None:
        self._call_number += 1
        self._is_in_call = True

    def __exit__(self, *_: object) -> None:
        self._is_in_call = False

    @contextlib.contextmanager
    def running(self) -> Iterator[Self]:
        """Runs the watchdog's thread, and takes over SIGUSR2. Enter it in the main thread."""
        done = threading.Event()
        previous_handler = signal.signal(signal.SIGUSR2, self._raise_if_overdue)
        thread = threading.Thread(target=self._watch, args=(done,), daemon=True)
        thread.start()
        try:
            yield self
        finally:
            done.set()
            thread.join()
            signal.signal(signal.SIGUSR2, previous_handler)

    def _raise_if_overdue(self, *_: object) -> None:
        """The signal's handler. The overdue call may have ended while the signal was on its way."""
        if self._is_in_call and self._overdue_call == self._call_number:
            raise Hung

    def _watch(self, done: threading.Event) -> None:
        # It counts ticks, not time, so a process that was suspended does not seem to have hung.
        watched_call = -1
        ticks = 0
        while not done.wait(_TICK_SECONDS):
            is_same_call = self._is_in_call and watched_call == self._call_number
            ticks = ticks + 1 if is_same_call else 0
            watched_call = self._call_number
            if ticks == self._interrupt_ticks:
                self._overdue_call = watched_call
                signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGUSR2)
            elif ticks == self._exit_ticks:
                self._end_process()

    def _end_process(self) -> None:
        _log.error(
            "An environment hangs in native code (env.step_timeout_seconds), "
            "so this actor flushes and exits."
        )
        faulthandler.dump_traceback()
        self._before_exit()
        os._exit(1)
