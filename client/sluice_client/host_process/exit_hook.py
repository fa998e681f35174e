"""Runs a function when the process ends, even if it is a worker that `multiprocessing` forked."""

import atexit
import multiprocessing
import os
import sys
import threading
from collections.abc import Callable
from multiprocessing.util import Finalize

# In these releases, whatever a hook needs must be running before the main thread ends.
CAN_START_THREADS_AT_EXIT = not (3, 12) <= sys.version_info < (3, 12, 3)

_THREAD_NAME = "sluice-exit"
_LAST_THREAD_NAME = "sluice-last-exit"
# `multiprocessing` waits for its workers between the finalizers of these two priorities.
_BEFORE_WORKERS_END = 0
_AFTER_WORKERS_END = -1


class ExitHook:
    """Calls `callback` once this process's own threads have ended, unless it is cancelled first.

    A forked worker ends with `os._exit`, which skips `atexit`. It does run `multiprocessing`'s
    finalizers, and then waits for its threads. A child that inherits the hook does not run it.

    Args:
        is_last: Also wait for this process's workers, and for the hooks that are not last.
    """

    def __init__(self, callback: Callable[[], None], *, is_last: bool = False) -> None:
        self._callback = callback
        self._pid = os.getpid()
        self._is_last = is_last
        self._finalizer = None
        priority = _AFTER_WORKERS_END if is_last else _BEFORE_WORKERS_END
        if multiprocessing.parent_process() is not None:
            self._finalizer = Finalize(None, self._start, exitpriority=priority)
        elif is_last:
            # The finalizers were given to `atexit` before any hook was, so they run after all.
            self._finalizer = Finalize(None, self._run, exitpriority=priority)
        if not is_last:
            atexit.register(self._run)

    def cancel(self) -> None:
        """Keeps the callback from being called. It may be called again."""
        atexit.unregister(self._run)
        if self._finalizer is not None:
            self._finalizer.cancel()

    def _run(self) -> None:
        if os.getpid() == self._pid:
            self._callback()

    def _start(self) -> None:
        name = _LAST_THREAD_NAME if self._is_last else _THREAD_NAME
        threading.Thread(target=self._run_after_threads, name=name, daemon=False).start()

    def _run_after_threads(self) -> None:
        while threads := self._earlier_threads():
            threads[0].join()
        self._run()

    def _earlier_threads(self) -> list[threading.Thread]:
        """The threads that the process will wait for, and that may still be writing."""
        not_earlier = {threading.current_thread().name, _LAST_THREAD_NAME}
        return [
            thread
            for thread in threading.enumerate()
            if thread.is_alive() and not thread.daemon and thread.name not in not_earlier
        ]
