"""Joins a sampler of blocks to a sample pool, to give batches of windows to any thread."""

import threading
from typing import Self

import numpy as np

from sluice_client.wire.blocks import BlockFormat

from .block_samplers import BlockSampler, ReadOnceSampler, WithReplacementSampler
from .decoding import Columns
from .sample_pool import SamplePool, WindowExtractor
from .watched_table import WatchedTable

_CHECK_SECONDS = 0.5  # A waiting thread looks again this often, as Ctrl-C can cut off its wake-up.


def sampler_for(
    table: WatchedTable, block_format: BlockFormat, *, read_once: bool, rng: np.random.Generator
) -> BlockSampler:
    """Makes the sampler that suits a table."""
    if read_once:
        return ReadOnceSampler(table, block_format)
    return WithReplacementSampler(table, block_format, rng)


class WindowReader:
    """Takes batches of windows from a pool, and refills the pool from a sampler when it runs out.

    Several threads may call `take`, as each iterator over a dataset has one of its own. A thread
    that finds the pool used up sets `_fetching`, and then has the sampler and the pool to itself,
    without the lock. The others wait for its blocks and fetch none themselves, because a sampler
    writes every fetch into the same memory. At other times the lock guards the pool.
    """

    def __init__(self, sampler: BlockSampler, pool: SamplePool) -> None:
        self._sampler = sampler
        self._pool = pool
        self._lock = threading.Lock()
        self._fetch_ended = threading.Condition(self._lock)
        self._fetching = False

    @classmethod
    def for_table(
        cls,
        table: WatchedTable,
        block_format: BlockFormat,
        extractor: WindowExtractor,
        *,
        read_once: bool,
        with_probabilities: bool = False,
        rng: np.random.Generator,
    ) -> Self:
        """Makes a reader of `table`. `SamplePool` describes the other arguments."""
        sampler = sampler_for(table, block_format, read_once=read_once, rng=rng)
        pool = SamplePool(block_format, extractor, rng, with_probabilities=with_probabilities)
        return cls(sampler, pool)

    @property
    def held(self) -> int:
        """The number of windows that have been fetched and not handed out."""
        return self._pool.held

    def blank(self) -> Columns:
        """Returns a batch of one window of zeros, which shows each column's dtype and shape."""
        return self._pool.blank_batch()

    def change_format(
        self, sampler: BlockSampler, block_format: BlockFormat, extractor: WindowExtractor
    ) -> None:
        """Goes on with blocks of another format, and keeps the windows that it holds.

        It waits for a fetch that is under way. The new windows must have the same columns.
        """
        with self._lock:
            while self._fetching:
                self._fetch_ended.wait(_CHECK_SECONDS)
            self._pool.change_format(block_format, extractor)
            self._sampler = sampler

    def take(self, count: int, *, accept_fewer: bool = False) -> Columns | None:
        """Returns a batch of `count` windows, or None if the table cannot fill one yet.

        It waits while blocks are fetched, and raises as `WatchedTable.sizes` does. After None
        or an error, the windows that were gathered so far are kept for the next call.

        Args:
            accept_fewer: Return a smaller batch when the table runs out, if there is any window.
        """
        is_fetcher = False
        try:
            with self._lock:
                while self._fetching:
                    self._fetch_ended.wait(_CHECK_SECONDS)
                if self._pool.fill_batch(count):
                    return self._pool.pop_batch(count)
                is_fetcher = True
                self._fetching = True
            return self._fetch_batch(count, accept_fewer=accept_fewer)
        finally:
            if is_fetcher:
                self._fetching = False  # Before the lock, since Ctrl-C can end the wait for that.
                with self._lock:
                    self._fetch_ended.notify_all()

    def _fetch_batch(self, count: int, *, accept_fewer: bool) -> Columns | None:
        """Refills the pool until it gives the batch. The caller has set `_fetching`."""
        while self._refill():
            if self._pool.fill_batch(count):
                return self._pool.pop_batch(count)
        return self._pool.pop_batch(count) if accept_fewer else None

    def _refill(self) -> bool:
        """Gives the pool new blocks, and returns whether it is worth trying for the batch again."""
        fetched = self._sampler.fetch()
        if fetched is None:
            return False
        window_count = self._pool.refill(fetched)
        # Blocks with no window leave a read-once table, but any other could give them for ever.
        return window_count > 0 or self._sampler.read_once
