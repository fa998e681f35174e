"""Runs a function when the process ends, even if it is a worker that `multiprocessing` forked."""

import atexit
import multiprocessing.util
import os
import threading
from collections.abc import Callable

_THREAD_NAME = "sluice-exit"


class ExitHook:
    """Calls `callback` once this process's own threads have ended, unless it is cancelled first.

    A forked worker ends with `os._exit`, which skips `atexit`. It does run `multiprocessing`'s
    finalizers, and then waits for its threads. A child that inherits the hook does not run it.
    """

    def __init__(self, callback: Callable[[], None]) -> None:
        self._callback = callback
        self._pid = os.getpid()
        atexit.register(self._run)
        self._finalizer = None
        if multiprocessing.parent_process() is not None:
            self._finalizer = multiprocessing.util.Finalize(None, self._start, exitpriority=0)

    def cancel(self) -> None:
        """Keeps the callback from being called. It may be called again."""
        atexit.unregister(self._run)
        if self._finalizer is not None:
            self._finalizer.cancel()

    def _run(self) -> None:
        if os.getpid() == self._pid:
            self._callback()

    def _start(self) -> None:
        threading.Thread(target=self._run_after_threads, name=_THREAD_NAME, daemon=False).start()

    def _run_after_threads(self) -> None:
        while threads := _unfinished_threads():
            threads[0].join()
        self._run()


def _unfinished_threads() -> list[threading.Thread]:
    """The user's threads that the process will wait for, since they may still be writing."""
    return [
        thread
        for thread in threading.enumerate()
        if thread.is_alive() and not thread.daemon and thread.name != _THREAD_NAME
    ]
