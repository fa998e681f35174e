"""Takes blocks out of a table that gives each one out only once.

A block is a run of rows (time steps of one environment), stored as one Reverb item. A table may be
spread over several servers, its shards.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

from sluice_client.errors import Unavailable
from sluice_client.network.connection import Connection
from sluice_client.wire.blocks import BlockFormat

from .decoding import Columns, decode
from .watched_table import WatchedTable

_MOST_BLOCKS_PER_FETCH = 256
_MOST_BYTES_PER_FETCH = 128 << 20


class FetchedBlocks(NamedTuple):
    """The blocks that one fetch took from a table."""

    rows: Columns  # The rows of all the blocks, end to end.
    keys: Sequence[int]  # Each block's key in the table.


class BlockSampler(Protocol):
    """Takes blocks out of a table, for one thread at a time."""

    def fetch(self) -> FetchedBlocks | None:
        """Returns some blocks, or None if the table is empty. Waits for them to arrive.

        Raises as `WatchedTable.sizes` does.
        """


def blocks_per_fetch(block_format: BlockFormat) -> int:
    """Returns the most blocks to fetch at once: enough to mix well, within a limit on memory."""
    that_fit = _MOST_BYTES_PER_FETCH // block_format.nbytes
    return max(min(_MOST_BLOCKS_PER_FETCH, that_fit), 1)


class ReadOnceSampler:
    """A `BlockSampler` for a table that gives each block out once and then drops it.

    One fetch takes up to `most_blocks`, or by default as many as mix well.
    """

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
        return FetchedBlocks(decode(self._block_format, chunks), keys)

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
