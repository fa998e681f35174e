"""Gets the main thread out of an environment that hangs."""

import contextlib
import signal
import threading
from collections.abc import Callable, Iterator
from typing import Self

ESCAPE_SECONDS = 3.0  # How long the main thread has to react to the signal.

_TICK_SECONDS = 0.1
_SIGNAL = signal.SIGUSR2


class Hung(BaseException):
    """Raised inside a call to an environment that has taken too long.

    It is not an `Exception`, which the environment's own handlers might swallow.
    """


def is_available() -> bool:
    """Returns whether this is the main thread, and no watchdog or other code has its signal."""
    is_main_thread = threading.current_thread() is threading.main_thread()
    return is_main_thread and signal.getsignal(_SIGNAL) == signal.SIG_DFL


class Watchdog:
    """Puts a time limit on calls to environments.

    Start it with `with watchdog.running():`, and put `with watchdog:` round each call. A call that
    takes too long gets a signal, whose handler raises `Hung`. Python cannot run the handler while
    native code hangs, so if the call still does not end, the watchdog calls `on_stuck`.

    Threads: the main thread makes the calls, and alone writes `_call_number` and `_is_in_call`.
    The watchdog's thread reads those, and alone writes `_overdue_call`.

    Args:
        timeout_seconds: The limit for one call.
        on_stuck: Called in the watchdog's thread. It may end the process.
        stop: Is set when the process is asked to stop.
        stop_seconds: For how long a call may go on once `stop` is set.
    """

    def __init__(
        self,
        timeout_seconds: float,
        on_stuck: Callable[[], None],
        stop: threading.Event | None = None,
        stop_seconds: float = 0.0,
    ) -> None:
        self._timeout_ticks = _as_ticks(timeout_seconds)
        self._stop_ticks = _as_ticks(stop_seconds)
        self._on_stuck = on_stuck
        self._stop = stop
        self._call_number = 0
        self._is_in_call = False
        self._overdue_call: int | None = None

    def __enter__(self) -> None:
        self._call_number += 1
        self._is_in_call = True

    def __exit__(self, *_: object) -> None:
        self._is_in_call = False

    @property
    def is_stopping(self) -> bool:
        """Whether `stop` is set, so that a call may have been ended before its time limit."""
        return self._stop is not None and self._stop.is_set()

    @contextlib.contextmanager
    def running(self) -> Iterator[Self]:
        """Runs the watchdog's thread, and takes over SIGUSR2. Enter it in the main thread."""
        done = threading.Event()
        previous_handler = signal.signal(_SIGNAL, self._raise_if_overdue)
        thread = threading.Thread(target=self._watch, args=(done,), daemon=True)
        thread.start()
        try:
            yield self
        finally:
            done.set()
            thread.join()
            if signal.getsignal(_SIGNAL) == self._raise_if_overdue:  # Or an environment took it.
                signal.signal(_SIGNAL, previous_handler)

    def _raise_if_overdue(self, *_: object) -> None:
        """The signal's handler. The overdue call may have ended while the signal was on its way."""
        if self._is_in_call and self._overdue_call == self._call_number:
            raise Hung

    def _watch(self, done: threading.Event) -> None:
        # It counts ticks, not time, so a process that was suspended does not seem to have hung.
        watched_call = -1
        ticks_left = self._timeout_ticks
        while not done.wait(_TICK_SECONDS):
            is_same_call = self._is_in_call and watched_call == self._call_number
            ticks_left = ticks_left - 1 if is_same_call else self._timeout_ticks
            watched_call = self._call_number
            if self.is_stopping:
                ticks_left = min(ticks_left, self._stop_ticks)
            if ticks_left == 0:
                self._overdue_call = watched_call
                signal.pthread_kill(threading.main_thread().ident or 0, _SIGNAL)
            elif ticks_left == -_as_ticks(ESCAPE_SECONDS):
                self._on_stuck()


def _as_ticks(seconds: float) -> int:
    return max(round(seconds / _TICK_SECONDS), 1)
