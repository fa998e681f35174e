"""Draws an off-policy algorithm's examples from one buffer, with the client's reader."""

from typing import Protocol

import numpy as np

from sluice_client.network.shards import Shards
from sluice_client.reading.decoding import Columns
from sluice_client.reading.distributions import Distribution, Prioritized, Uniform
from sluice_client.reading.priority_client import PriorityClient
from sluice_client.reading.random_windows import RandomWindows, Selection
from sluice_client.reading.sample_pool import (
    KEY,
    RELATIVE_PROBABILITY,
    SamplePool,
    WindowExtractor,
)
from sluice_client.reading.watched_table import WatchedTable
from sluice_client.reading.window_reader import WindowReader
from sluice_client.wire.blocks import BlockFormat


class Sampler(Protocol):
    """A source of examples that never waits for steps to be written.

    One thread at a time calls `take`, and any may call the other methods.

    Attributes:
        is_stale: Whether replay has changed so that only a new sampler can go on.
    """

    is_stale: bool

    def take(self, count: int) -> Columns | None:
        """Returns so many examples, a whole number of batches, or None if replay has none.

        Raises `Unavailable` if no server answers, and `ServerChanged` if one has other blocks.
        """

    def update_priorities(self, keys: np.ndarray, priorities: np.ndarray) -> None:
        """Sends new priorities without waiting. Keys from another buffer are ignored."""

    def close(self) -> None:
        """Delivers the last priorities and closes its connections, which ends a `take`."""


def labels(*, prioritized: bool) -> tuple[str, ...]:
    """Returns the columns that a sampler adds to those of its examples."""
    return (KEY, RELATIVE_PROBABILITY) if prioritized else ()


class BufferSampler:
    """The `Sampler` of one buffer. It has connections of its own.

    Args:
        address: The server, or its shards with commas between them.
        buffer: The buffer's name.
        block_format: The format of its blocks.
        extractor: Makes examples of those.
        batch_size: How many examples of a batch come from it. They are spread over the buffer.
        prioritized: Whether the buffer is sampled by priority.
        rng: Makes the reader's part of the draws.
    """

    is_stale = False

    def __init__(
        self,
        address: str,
        buffer: str,
        block_format: BlockFormat,
        extractor: WindowExtractor,
        *,
        batch_size: int,
        prioritized: bool,
        rng: np.random.Generator,
    ) -> None:
        # It is quiet, since the coordinator reports the shards that are down.
        self._shards = Shards(address.split(","), buffer, quiet=True)
        table = WatchedTable(self._shards, buffer, lambda state: state.block_format == block_format)
        self._priorities = PriorityClient(self._shards)
        distribution: Distribution = Uniform()
        if prioritized:
            distribution = Prioritized(self._priorities, block_format.context)
        selection = Selection(batch_size)
        source = RandomWindows(table, block_format, extractor, distribution, selection, rng)
        pool = SamplePool(block_format, extractor, labels(prioritized=prioritized))
        self._reader = WindowReader(source, pool)

    def take(self, count: int) -> Columns | None:
        """See `Sampler.take`."""
        return self._reader.take(count)

    def update_priorities(self, keys: np.ndarray, priorities: np.ndarray) -> None:
        """See `Sampler.update_priorities`."""
        self._priorities.send(keys, priorities)

    def close(self) -> None:
        """See `Sampler.close`."""
        self._priorities.close()
        self._shards.close()
