"""The ways to get blocks out of a table: sampling them, or taking each one once.

A block is a run of rows (time steps of one environment), stored as one Reverb item. A table may be
spread over several servers, its shards.
"""

import math
from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np

from sluice_client.errors import Unavailable
from sluice_client.network.connection import Connection
from sluice_client.wire.blocks import CONTEXT, INDEX, PADDING, SOURCE, BlockFormat

from .decoding import BlockDecoder, decode
from .sample_pool import FetchedBlocks
from .watched_table import WatchedTable

_MOST_BLOCKS_PER_FETCH = 256
_MOST_BYTES_PER_FETCH = 128 << 20
# Fetched blocks go stale, so a fetch from a small table stays in proportion to it.
_MOST_DRAWS_PER_STORED_BLOCK = 2
_DRAW_TIMEOUT_SECONDS = 120.0
_SHARD_DRAW_TIMEOUT_SECONDS = 30.0  # Shorter, since the other shards can stand in.


class BlockSampler(Protocol):
    """Chooses blocks from a table and fetches them, for one thread at a time."""

    read_once: bool  # Whether the blocks that it fetches leave the table.

    def fetch(self) -> FetchedBlocks | None:
        """Returns some blocks, or None if the table is empty. Waits for them to arrive.

        The rows are valid until the next call. Raises as `WatchedTable.sizes` does.
        """


def blocks_per_fetch(block_format: BlockFormat) -> int:
    """Returns the most blocks to fetch at once: enough to mix well, within a limit on memory."""
    that_fit = _MOST_BYTES_PER_FETCH // block_format.nbytes
    return max(min(_MOST_BLOCKS_PER_FETCH, that_fit), 1)


def draws_per_shard(
    sizes: Sequence[int], most: int, rng: np.random.Generator, wanted: int = 0
) -> list[int]:
    """Shares up to `most` draws among shards, at random and in proportion to their `sizes`.

    A small table gets fewer, but no fewer than `wanted`.
    """
    total_size = sum(sizes)
    draws = min(max(_MOST_DRAWS_PER_STORED_BLOCK * total_size, wanted), most)
    return rng.multinomial(draws, np.array(sizes) / total_size).tolist()


class WithReplacementSampler:
    """A `BlockSampler` that draws blocks with replacement, and leaves them in the table.

    Within a shard, the table's own sampler chooses them, uniformly or by priority. From a table
    that is small beside a batch, it draws about `batch_rows` rows at once.
    """

    read_once = False

    def __init__(
        self,
        table: WatchedTable,
        block_format: BlockFormat,
        rng: np.random.Generator,
        batch_rows: int = 0,
    ) -> None:
        self._table = table
        self._rng = rng
        self._block_format = block_format
        self._batch_rows = batch_rows
        self._blocks_per_batch = 0  # Going by the last fetch.
        self._most_blocks = blocks_per_fetch(block_format)
        self._decoder = BlockDecoder(block_format, self._most_blocks, without=(SOURCE, CONTEXT))

    def fetch(self) -> FetchedBlocks | None:
        """Draws from each shard that answers, in proportion to how many blocks it holds."""
        sizes = self._table.sizes()
        if not any(sizes.values()):
            return None
        shares = draws_per_shard(
            list(sizes.values()), self._most_blocks, self._rng, self._blocks_per_batch
        )
        counts = {shard: share for shard, share in zip(sizes, shares, strict=True) if share}
        timeout_seconds = _DRAW_TIMEOUT_SECONDS if len(sizes) == 1 else _SHARD_DRAW_TIMEOUT_SECONDS
        keys = []
        relative_probabilities = []

        def draw_from(shard: Connection) -> None:
            for chunk, probability in shard.draw(self._table.name, counts[shard], timeout_seconds):
                self._decoder.add(chunk)  # Meanwhile the server sends the next.
                keys.append(chunk.key)
                relative_probabilities.append(probability * sizes[shard])

        self._decoder.clear()
        self._table.shards.each(draw_from, counts)
        if not keys:
            return None
        rows = self._decoder.columns()
        own_rows = rows[INDEX].reshape(len(keys), -1)[:, self._block_format.context :]
        row_count = max(np.count_nonzero(own_rows != PADDING), 1)
        self._blocks_per_batch = math.ceil(self._batch_rows * len(keys) / row_count)
        return FetchedBlocks(rows, keys, relative_probabilities)


class ReadOnceSampler:
    """A `BlockSampler` for a table that gives each block out once and then drops it.

    One fetch takes up to `most_blocks`, or by default as many as mix well.
    """

    read_once = True

    def __init__(
        self, table: WatchedTable, block_format: BlockFormat, most_blocks: float = math.inf
    ) -> None:
        self._table = table
        self._block_format = block_format
        self._fetchers = {shard: shard.fetcher(table.name) for shard in table.shards.connections}
        most_blocks = min(most_blocks, blocks_per_fetch(block_format))
        self._most_per_shard = math.ceil(most_blocks / len(self._fetchers))
        self._taken: list[Any] = []  # Kept here, as the wait for a later shard may be interrupted.

    def fetch(self) -> FetchedBlocks | None:
        """Takes blocks from each shard that answers.

        If those are empty and another is down it raises `Unavailable`, as the table may hold more.
        """
        # Late blocks go first, since their server may have restarted with another format.
        for fetcher in self._fetchers.values():
            self._taken += fetcher.take_arrived()
        if not self._taken:
            self._take_from_shards()
        chunks = self._taken
        if not chunks:
            return None
        self._taken = []
        keys = [chunk.key for chunk in chunks]
        return FetchedBlocks(decode(self._block_format, chunks), keys, [1.0] * len(chunks))

    def _take_from_shards(self) -> None:
        sizes = self._table.sizes()

        def take_from(shard: Connection) -> None:
            fetcher = self._fetchers[shard]
            if sizes[shard] or not fetcher.is_idle:
                self._taken += fetcher.take(self._most_per_shard)

        answered = self._table.shards.each(take_from, sizes)
        silent = [shard for shard in self._fetchers if shard not in answered]
        if silent and not self._taken:
            address = silent[0].address
            raise Unavailable(f"The shard at {address} may hold more, and does not answer.")
