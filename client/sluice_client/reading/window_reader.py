"""Joins a source of windows to a sample pool, to give batches to any thread."""

import contextlib
import threading
import time
from collections.abc import Callable, Iterator
from typing import TypeAlias

from sluice_client.interrupt_safe import Notifier
from sluice_client.wire.blocks import BlockFormat

from .decoding import Columns
from .sample_pool import SamplePool, WindowExtractor, WindowSource

_CHECK_SECONDS = 0.1  # A signal that another thread received is handled this much later at most.

FetchRunner: TypeAlias = Callable[[Callable[[], bool]], bool]


def _fetch_here(fetch: Callable[[], bool]) -> bool:
    return fetch()


class WindowReader:
    """Takes batches of windows from a pool, and refills the pool from a source when it runs out.

    Several threads may call `take`, as each iterator over a dataset has one of its own. A thread
    that finds the pool used up claims it, and then has the source and the pool to itself,
    without the lock. The others wait for its blocks and fetch none themselves, because a source
    writes every fetch into the same memory. At other times the lock guards the pool.
    """

    def __init__(self, source: WindowSource, pool: SamplePool) -> None:
        self._source = source
        self._pool = pool
        self._lock = threading.Lock()
        self._is_pool_claimed = False
        self._released = Notifier()

    @property
    def held(self) -> int:
        """The number of windows that have been fetched and not handed out."""
        return self._pool.held

    def change_format(
        self, source: WindowSource, block_format: BlockFormat, extractor: WindowExtractor
    ) -> None:
        """Goes on with blocks of another format, and keeps the windows that it holds.

        It waits for a fetch that is under way. The new windows must have the same columns.
        """
        with self._pool_to_oneself():
            self._pool.change_format(block_format, extractor)
            self._source = source

    def take(
        self, count: int, *, accept_fewer: bool = False, run_fetch: FetchRunner = _fetch_here
    ) -> Columns | None:
        """Returns a batch of `count` windows, or None if the table cannot fill one yet.

        It waits while blocks are fetched, and raises as `WindowSource.draw` does. After None
        or an error, the windows that were gathered so far are kept for the next call, unless they
        expire. None expires during a call, or a slow fetch might never fill a batch.

        Args:
            accept_fewer: Return a smaller batch when the table runs out, if there is any window.
            run_fetch: Is given each fetch to call, which it may do in another thread.
        """
        began = time.monotonic()
        while (batch := self._take_held(count, began)) is None:
            has_enough = run_fetch(lambda: self._fetch_until_pool_holds(count))
            if not has_enough:
                return self._take_held(count, began, accept_fewer=accept_fewer)
        return batch

    def take_held(self, count: int) -> Columns | None:
        """Returns a batch if that needs no fetch. It does wait for one that is under way."""
        return self._take_held(count, time.monotonic())

    def put_back(self, batch: Columns) -> None:
        """Takes back a batch that did not reach its reader, to hand its windows out again."""
        self._pool.put_back(batch)

    def drain(self) -> int:
        """Waits for a fetch that is under way, drops the windows that it holds, and counts them."""
        with self._pool_to_oneself():
            return self._pool.drain()

    def _take_held(self, count: int, now: float, *, accept_fewer: bool = False) -> Columns | None:
        """Does as `take_held` does, with the windows that have not expired by `now`."""
        batch = None
        try:
            while True:
                with self._lock:
                    if not self._is_pool_claimed:
                        self._pool.drop_if_expired(now)
                        if self._pool.fill_batch(count) or accept_fewer:
                            batch = self._pool.pop_batch(count)
                        return batch
                self._await_release()
        except BaseException:
            if batch is not None:  # Releasing the lock is a call, so an interrupt can come there.
                self.put_back(batch)
            raise

    def _fetch_until_pool_holds(self, count: int) -> bool:
        """Refills the pool until it has a batch ready. Returns False if the table runs out."""
        with self._pool_to_oneself():
            while not self._pool.fill_batch(count):
                windows = self._source.draw(wanted=count - self._pool.held)
                if windows is None:
                    return False
                self._pool.refill(windows)
        return True

    @contextlib.contextmanager
    def _pool_to_oneself(self) -> Iterator[None]:
        """Claims the pool and the source, once no other thread has them, without a lock held."""
        while not self._try_to_claim():
            self._await_release()
        try:
            yield
        finally:
            self._is_pool_claimed = False
            self._released.notify()

    def _try_to_claim(self) -> bool:
        with self._lock:
            was_free = not self._is_pool_claimed
            if was_free:
                self._is_pool_claimed = True
            return was_free

    def _await_release(self) -> None:
        self._released.wait_for(lambda: not self._is_pool_claimed, _CHECK_SECONDS)
