"""Polling waits that log what they wait for, and end at a deadline or when asked to stop."""

import collections
import concurrent.futures
import logging
import math
import threading
import time
from collections.abc import Callable
from typing import TypeVar

from .errors import Interrupted, Unavailable, WaitTimeout

_log = logging.getLogger("sluice")
_T = TypeVar("_T")

SILENT_SERVER_ADVICE = (
    "Check that it runs there (one on another host needs --listen=all), "
    "or allow longer with --connect_timeout (timeout_seconds in Python)."
)

_NOTICE_BACKOFF = 4  # The next notice comes after this many times the wait so far.
_LONGEST_SILENCE_SECONDS = 60.0
_SHORTEST_PAUSE_SECONDS = 0.002
_LONGEST_PAUSE_SECONDS = 0.1
_WAITS_REMEMBERED = 5
_LONGEST_DEADLINE_SECONDS = 1e9  # gRPC takes a much later deadline for one that has passed.


class Wait:
    """Times one wait, which begins when this is made and belongs to one thread.

    Call `check` or `pause` each time round the loop that does the waiting.

    Args:
        what: Completes the sentence "Waiting for ..." in the log and in the error.
        timeout_seconds: When to give up. None waits for ever.
        stop: An event that interrupts the wait.
        quiet_seconds: How long to wait before the first notice in the log.
        advice: What the user should do after a time-out.
    """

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
        """The seconds since the wait began."""
        return time.monotonic() - self._began

    @property
    def seconds_left(self) -> float | None:
        """The seconds until the time-out, or None if it has none that could pass."""
        if self._timeout_seconds is None or self._timeout_seconds > _LONGEST_DEADLINE_SECONDS:
            return None
        return max(self._timeout_seconds - self.waited, 0.0)

    def check(self, *, quiet: bool = False) -> float:
        """Returns the seconds waited, and logs a notice now and then unless `quiet`.

        Raises `Interrupted` if `stop` is set, and `WaitTimeout` once the time-out has passed.
        """
        if self._stop is not None and self._stop.is_set():
            raise Interrupted
        waited = self.waited
        if self._timeout_seconds is not None and waited >= self._timeout_seconds:
            raise WaitTimeout(
                f"Gave up waiting for {self._what} after {self._timeout_seconds:g} s. "
                f"{self._advice}".strip()
            )
        if waited >= self._next_notice and not quiet:
            _log.warning("Waiting for %s (%.0f s so far).", self._what, waited)
            self._next_notice = waited + min(_NOTICE_BACKOFF * waited, _LONGEST_SILENCE_SECONDS)
        return waited

    def pause(self, least_seconds: float = 0.0, expected_seconds: float = 0.0) -> None:
        """Calls `check`, and then sleeps until the next poll is due, for 0.1 s at most.

        Polls are closest together around the moment when the wait is expected to end. So polling
        stays cheap, and adds about a twentieth to a wait of unknown length.

        Args:
            least_seconds: The shortest sleep.
            expected_seconds: How long the whole wait is expected to last.
        """
        overdue = self.check() - expected_seconds
        # Sleep for a tenth of the time since the expected end, or half of the time until it.
        seconds = overdue / 10 if overdue > 0 else -overdue / 2
        seconds = max(seconds, least_seconds, _SHORTEST_PAUSE_SECONDS)
        time.sleep(min(seconds, _LONGEST_PAUSE_SECONDS))


class WaitEstimator:
    """Predicts the length of a wait that recurs, such as the wait for each rollout."""

    def __init__(self) -> None:
        self._latest = collections.deque([0.0], maxlen=_WAITS_REMEMBERED)

    @property
    def seconds(self) -> float:
        """The shortest of the latest waits, since oversleeping costs more than a few polls."""
        return min(self._latest)

    def record(self, wait: Wait) -> None:
        """Remembers the length of a wait that has just ended."""
        self._latest.append(wait.waited)


def server_wait(
    address: str, timeout_seconds: float | None, stop: threading.Event | None = None
) -> Wait:
    """Begins a wait for the server at `address` to answer, with advice in case it does not."""
    return Wait(
        f"the replay server at {address}",
        timeout_seconds=timeout_seconds,
        stop=stop,
        advice=SILENT_SERVER_ADVICE,
    )


def retry(call: Callable[[], _T], wait: Wait) -> _T:
    """Repeats `call` until it does not raise `Unavailable`, or until `wait` raises."""
    while True:
        try:
            return call()
        except Unavailable:
            wait.pause()


def in_thread(call: Callable[[], _T], wait: Wait) -> _T:
    """Runs `call` in a thread and blocks for its result, so that `wait` can end the waiting.

    It is for calls that have no deadline. If `wait` raises, the thread is left running.
    """
    future: concurrent.futures.Future[_T] = concurrent.futures.Future()

    def run() -> None:
        try:
            future.set_result(call())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    while not concurrent.futures.wait([future], _LONGEST_PAUSE_SECONDS).done:
        wait.check()
    return future.result()


def in_stoppable_thread(call: Callable[[threading.Event], _T]) -> _T:
    """Runs `call` in a thread and blocks for its result, so that Ctrl-C cannot come inside it.

    Inside gRPC an interrupt can leave a lock held, after which every call on that connection hangs.
    `call` keeps its own deadlines. It is given an event that is set when nobody waits for it.
    """
    stop = threading.Event()
    try:
        return in_thread(lambda: call(stop), Wait("a call", quiet_seconds=math.inf))
    finally:
        stop.set()
