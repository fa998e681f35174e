"""Waits that say what they wait for, and end at a deadline or when asked to."""

import collections
import concurrent.futures
import logging
import threading
import time
from collections.abc import Callable
from typing import TypeVar

from .errors import Interrupted, Unavailable, WaitTimeout

_log = logging.getLogger("sluice")
_T = TypeVar("_T")

_LONGEST_SILENCE_SECONDS = 60.0


class Wait:
    """One wait. Call `check` or `pause` each time round the loop that does the waiting."""

    def __init__(
        self,
        what: str,
        *,
        timeout_seconds: float | None = None,
        stop: threading.Event | None = None,
        quiet_seconds: float = 3.0,
        advice: str = "",
    ) -> None:
        self._what = what
        self._timeout_seconds = timeout_seconds
        self._stop = stop
        self._advice = advice
        self._began = time.monotonic()
        self._next_notice = quiet_seconds

    @property
    def waited(self) -> float:
        return time.monotonic() - self._began

    def check(self) -> float:
        """Reports a long wait, raises if it is over, and returns the seconds waited."""
        if self._stop is not None and self._stop.is_set():
            raise Interrupted
        waited = self.waited
        if self._timeout_seconds is not None and waited >= self._timeout_seconds:
            raise WaitTimeout(
                f"Gave up waiting for {self._what} after {self._timeout_seconds:g} s. "
                f"{self._advice}".strip()
            )
        if waited >= self._next_notice:
            _log.warning("Waiting for %s (%.0f s so far).", self._what, waited)
            self._next_notice = waited + min(4 * waited, _LONGEST_SILENCE_SECONDS)
        return waited

    def pause(self, least_seconds: float = 0.0, expected_seconds: float = 0.0) -> None:
        """Checks, then sleeps: the longer, the further the wait is from its expected length.

        So polling stays cheap, and adds about a twentieth to a wait of unknown length.
        """
        late = self.check() - expected_seconds
        time.sleep(min(max(late / 10, -late / 2, least_seconds, 0.002), 0.1))


class WaitEstimator:
    """How long to expect a wait that recurs, such as that for each rollout, to take."""

    def __init__(self) -> None:
        self._latest = collections.deque([0.0], maxlen=5)

    @property
    def seconds(self) -> float:
        """The shortest of the latest, as oversleeping costs more than a few polls."""
        return min(self._latest)

    def record(self, wait: Wait) -> None:
        self._latest.append(wait.waited)


def server_wait(
    address: str, timeout_seconds: float | None, stop: threading.Event | None = None
) -> Wait:
    return Wait(
        f"the replay server at {address}",
        timeout_seconds=timeout_seconds,
        stop=stop,
        advice="Check that it runs there (one on another host needs --listen=all), "
        "or allow longer with --connect_timeout (timeout_seconds in Python).",
    )


def retry(call: Callable[[], _T], wait: Wait) -> _T:
    """Repeats `call` for as long as the server is unavailable and `wait` allows."""
    while True:
        try:
            return call()
        except Unavailable:
            wait.pause()


def in_thread(call: Callable[[], _T], wait: Wait) -> _T:
    """Makes a call that has no deadline in a thread, which is left behind if `wait` ends first."""
    future: concurrent.futures.Future[_T] = concurrent.futures.Future()

    def run() -> None:
        try:
            future.set_result(call())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    while not concurrent.futures.wait([future], 0.1).done:
        wait.check()
    return future.result()
