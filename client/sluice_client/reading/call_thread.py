"""Keeps `KeyboardInterrupt` out of a reader's network calls, by making them in another thread.

Python raises it only in the main thread. Inside gRPC it can leave a lock held, after which every
call on that connection hangs. Inside a fetch it would drop blocks that have left their table.
"""

import dataclasses
import queue
import threading
from collections.abc import Callable
from typing import Any, TypeVar

from typing_extensions import Self

from sluice_client.interrupt_safe import AutoResetEvent

_T = TypeVar("_T")

_CHECK_SECONDS = 0.1  # A signal that another thread received is handled this much later at most.


@dataclasses.dataclass
class _Job:
    call: Callable[[], Any]
    done: AutoResetEvent = dataclasses.field(default_factory=AutoResetEvent)
    is_wanted: bool = True  # Its caller is still waiting.
    result: Any = None
    error: BaseException | None = None


class CallThread:
    """Runs the main thread's calls in a thread of its own, one at a time.

    An interrupt ends only the wait for a call. One that has begun runs to its end, and its result
    or error is dropped. So a call must leave whatever it fetches where the next call finds it.

    Any thread may call `run` or `close`. Its own thread sets a job's result and error.
    """

    def __init__(self) -> None:
        self._jobs: queue.SimpleQueue[_Job | None] = queue.SimpleQueue()  # None ends them.
        self._is_serving = True
        threading.Thread(target=self._serve, name="sluice-reader", daemon=True).start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Has the thread end after the calls that it was given. Later calls run in their caller."""
        self._jobs.put(None)

    def run(self, call: Callable[[], _T]) -> _T:
        """Returns what `call` returns, or raises what it raises. It has no deadline of its own."""
        if threading.get_ident() != threading.main_thread().ident:
            return call()
        job = _Job(call)
        try:
            self._jobs.put(job)
            while self._is_serving:
                if job.done.wait(_CHECK_SECONDS):
                    return _outcome(job)
        finally:
            job.is_wanted = False
        return _outcome(job) if job.done.wait(0) else call()

    def _serve(self) -> None:
        while (job := self._jobs.get()) is not None:
            if not job.is_wanted:
                continue
            try:
                job.result = job.call()
            except BaseException as error:
                job.error = error
            job.done.set()
        self._is_serving = False


def _outcome(job: _Job) -> Any:
    if job.error is not None:
        raise job.error
    return job.result
