"""Reads one batch ahead in a thread, and moves it to a device while the caller uses the last."""

import collections
import math
import os
import threading
import time
from collections.abc import Callable
from typing import Any

from typing_extensions import Self

from sluice_client.batch import Batch
from sluice_client.errors import ConfigError
from sluice_client.host_process.exit_hook import ExitHook
from sluice_client.interrupt_safe import AutoResetEvent
from sluice_client.reader import Reader
from sluice_client.reading.random_windows import FRESH_SECONDS

_CHECK_SECONDS = 0.1  # A signal that another thread received is handled this much later at most.
_CLOSE_SECONDS = 10.0


class Prefetcher:
    """Does for PyTorch's and JAX's `DeviceReader` all that does not depend on the framework.

    The batch ahead is drawn again if the caller has paused, unless it is from a queue or counts
    towards a ratio.

    An outcome is a batch, or the error that came in its place. The caller's thread owns `_wanted`
    and `_taken`, which count outcomes, and removes them from `_outcomes`. The fetching thread adds
    them, until it has made as many as are wanted. Any thread may call `close`.

    Args:
        reader: Gives the batches. Its time-out is what ends a wait here.
        move: Returns a batch on the device, once it has arrived. The fetching thread calls it.
    """

    def __init__(self, reader: Reader, move: Callable[[Batch], Batch]) -> None:
        if not isinstance(reader, Reader):
            raise ConfigError(
                f"reader must be a sluice_client.Reader, but it is {reader!r}. "
                "Write DeviceReader(Reader(address, batch_size=...))."
            )
        self._reader = reader
        self._move = move
        self._outcomes: collections.deque[Batch | BaseException] = collections.deque()
        self._wanted = 0
        self._taken = 0
        self._is_closed = False
        can_drop = reader._can_drop_batches()  # noqa: SLF001
        self._fresh_seconds = FRESH_SECONDS if can_drop else math.inf
        self._expires_at = math.inf  # That of the latest batch.
        self._more_wanted = AutoResetEvent()
        self._arrived = AutoResetEvent()
        self._pid = os.getpid()
        self._thread = threading.Thread(target=self._fetch, name="sluice-prefetch", daemon=True)
        self._thread.start()
        # A thread that is inside a framework when Python ends can abort the process.
        self._exit_hook = ExitHook(self.close)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Batch:
        """Does as `sample` does, but ends the iteration once the reader has been closed."""
        batch = self._take()
        if batch is None:
            raise StopIteration
        return batch

    def sample(self) -> Batch:
        """Waits for the next batch, returns it, and starts on the one after.

        It raises what `Reader.sample` does. After an error or Ctrl-C it may be called again.
        """
        batch = self._take()
        if batch is None:
            raise ConfigError("The reader has been closed.")
        return batch

    def update_priorities(self, key: Any, priority: Any) -> None:
        """Does as `Reader.update_priorities` does. The next batch has already been drawn."""
        self._reader.update_priorities(key, priority)

    def close(self) -> None:
        """Closes the reader, ends every iteration, and returns the batch ahead to a queue."""
        self._is_closed = True
        self._more_wanted.set()
        # Nothing else ends the thread's wait for a batch.
        self._reader._close_with_unused(self._count_batches_ahead)  # noqa: SLF001
        self._thread.join(_CLOSE_SECONDS)
        self._exit_hook.cancel()

    def _count_batches_ahead(self) -> int:
        self._thread.join(_CLOSE_SECONDS)
        return sum(isinstance(outcome, Batch) for outcome in self._outcomes.copy())

    def _hand_over(self, batch: Batch) -> None:
        """Is called in the caller's thread with a batch that it is about to get."""

    def _take(self) -> Batch | None:
        if os.getpid() != self._pid:
            raise ConfigError(
                "A DeviceReader cannot be used in a forked child, which has neither its thread "
                "nor its device. Make one in the child."
            )
        if self._outcomes and isinstance(self._outcomes[0], TimeoutError):
            self._remove_outcome()  # Nobody was waiting for that batch, and it may be there by now.
        elif self._has_stale_batch():
            self._remove_outcome()
        self._want(1)
        while not (self._outcomes or self._is_closed):
            self._arrived.wait(_CHECK_SECONDS)
        if self._is_closed or isinstance(self._outcomes[0], StopIteration):
            return None
        outcome = self._outcomes[0]
        if isinstance(outcome, BaseException):
            self._remove_outcome()
            raise outcome
        self._hand_over(outcome)
        self._want(2)
        # No call may follow this one, here or in a caller, as an interrupt would drop the batch.
        self._remove_outcome()
        return outcome

    def _has_stale_batch(self) -> bool:
        has_batch = bool(self._outcomes) and isinstance(self._outcomes[0], Batch)
        return has_batch and time.monotonic() > self._expires_at

    def _want(self, count: int) -> None:
        """Asks for `count` outcomes beyond those that were taken. Asking twice changes nothing."""
        self._wanted = self._taken + count
        self._more_wanted.set()

    def _remove_outcome(self) -> None:
        self._taken += 1
        del self._outcomes[0]  # Unlike `popleft` this is no call, so no interrupt comes after it.

    def _fetch(self) -> None:
        made = 0
        while not self._is_closed:
            if made >= self._wanted:
                self._more_wanted.wait(_CHECK_SECONDS)
                continue
            try:
                batch = self._move(next(self._reader))
                self._expires_at = time.monotonic() + self._fresh_seconds
                self._outcomes.append(batch)
            except BaseException as error:
                self._outcomes.append(error)
            made += 1
            self._arrived.set()
