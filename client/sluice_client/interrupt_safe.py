"""Ways to wait and to lock that stay usable when `KeyboardInterrupt` is raised at any line.

`threading.Condition` and `threading.Event` are written in Python, and an interrupt inside one can
leave its lock held for ever. Writers and readers run in the main thread of other people's scripts,
which may catch the interrupt and go on.
"""

import contextlib
import threading
from collections.abc import Callable
from typing import TypeVar

from typing_extensions import TypeVarTuple, Unpack

from sluice_client.errors import SluiceError

_T = TypeVar("_T")
_Arguments = TypeVarTuple("_Arguments")
_CUT_SHORT = -1  # No thread has this id.


class AutoResetEvent:
    """Lets any thread wake the one thread that waits here, or cut short its next wait.

    Several `set` calls before a wait count as one. A `queue.SimpleQueue` will not do, because in
    Python 3.11 its `get` blocks for ever if the time-out runs out during the first try at its lock.
    """

    def __init__(self) -> None:
        self._unset = threading.Lock()  # Held, except from a `set` until the wait that ends.
        self._unset.acquire()

    def set(self) -> None:
        """Ends the wait that is under way, or else the next one. It does not block."""
        if self._unset.locked():
            with contextlib.suppress(RuntimeError):  # Another thread has just set it.
                self._unset.release()

    def wait(self, seconds: float) -> bool:
        """Blocks until it is set, for `seconds` at most, and resets it. Returns whether it was."""
        return self._unset.acquire(timeout=max(seconds, 0))


class Notifier:
    """Wakes the threads that wait for a condition. It has no lock, and any thread may use it."""

    def __init__(self) -> None:
        self._waiters: set[AutoResetEvent] = set()

    def wait_for(self, condition: Callable[[], bool], seconds: float) -> bool:
        """Blocks until the next `notify`, or for `seconds`, unless the condition holds.

        Returns whether it then holds.
        """
        waiter = AutoResetEvent()
        self._waiters.add(waiter)  # Before the test, so that no later change goes unnoticed.
        if not condition():
            waiter.wait(seconds)
        self._waiters.discard(waiter)
        return condition()

    def notify(self) -> None:
        """Wakes every waiting thread. Call it after the change that they may be waiting for."""
        for waiter in self._waiters.copy():
            waiter.set()
            self._waiters.discard(waiter)


class RepairingLock:
    """Runs one change to some state at a time, and has the state repaired if one was cut short.

    Args:
        repair: Called under the lock before the next change, if an exception ended the last. It
            may itself be cut short, and is then called again.
    """

    def __init__(self, repair: Callable[[], None]) -> None:
        self._repair = repair
        self._lock = threading.RLock()  # Unlike a plain lock, only its holder can release it.
        self._changing_thread: int | None = None

    def run(self, change: Callable[[Unpack[_Arguments]], _T], *arguments: Unpack[_Arguments]) -> _T:
        """Calls `change` under the lock, and returns its result.

        Raises `SluiceError` if this thread is in the middle of a change, as in a signal handler.
        """
        thread = threading.get_ident()
        if self._changing_thread == thread:
            raise SluiceError(
                "A signal handler used a writer in the middle of one of its calls. Have the "
                "handler raise an exception or set a flag, and flush or close after it."
            )
        try:
            self._lock.acquire()
            needs_repair = self._changing_thread is not None
            self._changing_thread = thread
            if needs_repair:
                self._repair()
            result = change(*arguments)
            self._changing_thread = None
            self._lock.release()
        except BaseException:
            if self._changing_thread == thread:
                self._changing_thread = _CUT_SHORT
            # An interrupt may have come before the lock was taken, or after it was released.
            with contextlib.suppress(RuntimeError):
                self._lock.release()
            raise
        return result
