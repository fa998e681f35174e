"""Has the shards of a table draw blocks at random, and decodes each block that comes, once.

A block is a run of rows (time steps of one environment), stored as one Reverb item. A table may be
spread over several servers, its shards.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from sluice_client.network.connection import Connection
from sluice_client.network.shards import Shards
from sluice_client.wire import arrivals
from sluice_client.wire.blocks import CONTEXT, SOURCE, BlockFormat

from .decoding import BlockDecoder, Columns

_DRAW_TIMEOUT_SECONDS = 120.0
_SHARD_DRAW_TIMEOUT_SECONDS = 30.0  # Shorter, since the other shards can stand in.


class ShardDraw(NamedTuple):
    """Says what to draw from one shard.

    Attributes:
        table: The name of its table.
        mass: The shards share the draws in proportion to this.
        oldest_arrival: A block is thrown away if all its rows arrived before this.
        draws_ahead: As in the shard's `Contents`.
    """

    table: str
    mass: float
    oldest_arrival: float = 0
    draws_ahead: int | None = None


class DrawnBlocks(NamedTuple):
    """The different blocks that one fetch brought.

    Attributes:
        rows: The rows of all the blocks, end to end. They are valid until the next fetch.
        arrivals: As [blocks, rows], each row's place in the order in which its shard got them.
        keys: Each block's key in its table.
        chances: For each block, the chance that such a fetch brings it at least once.
        probabilities: For each block, the probability that one draw gives it.
        draw_counts: How many of the draws gave each block.
        by_shard: Which of the blocks each shard gave.
    """

    rows: Columns
    arrivals: np.ndarray
    keys: np.ndarray
    chances: np.ndarray
    probabilities: np.ndarray
    draw_counts: np.ndarray
    by_shard: dict[Connection, slice]


class BlockDrawer:
    """Draws blocks with replacement, and leaves them in their table.

    Within a shard, the server chooses them, uniformly or by priority. One thread at a
    time may use it.

    Args:
        shards: The servers.
        block_format: The format of their blocks.
        most_blocks: How many blocks there is memory for. Any further ones are thrown away.
        rng: Shares the draws among the shards.

    Attributes:
        too_old_draws: How many draws of the latest fetch gave a block that was too old.
    """

    def __init__(
        self, shards: Shards, block_format: BlockFormat, most_blocks: int, rng: np.random.Generator
    ) -> None:
        self.too_old_draws = 0
        self._shards = shards
        self._block_format = block_format
        self._most_blocks = most_blocks
        self._rng = rng
        self._decoder = self._make_decoder(capacity=0)
        self._arrivals_decoder = BlockDecoder(
            block_format,
            capacity=1,
            without=[field.name for field in block_format.fields],
            appended=(arrivals.FIELD,),
        )
        self._probabilities: dict[int, float] = {}  # That one draw gives the block, by its key.
        self._draw_counts: dict[int, int] = {}  # By key too.

    def draw(self, shard_draws: Mapping[Connection, ShardDraw], count: int) -> DrawnBlocks | None:
        """Waits for `count` draws, and returns their blocks, or None if there were none.

        Raises `Unavailable` if no shard answers, and `DataError` for an item that is not a block.
        """
        self.too_old_draws = 0
        masses = np.array([shard_draw.mass for shard_draw in shard_draws.values()])
        if not masses.any():
            return None
        shares = dict(zip(shard_draws, masses / masses.sum(), strict=True))
        counts = dict(zip(shares, self._rng.multinomial(count, list(shares.values())), strict=True))
        timeout_seconds = _DRAW_TIMEOUT_SECONDS if len(shares) == 1 else _SHARD_DRAW_TIMEOUT_SECONDS
        self._make_room(min(count, self._most_blocks))
        by_shard = {}

        def draw_from(shard: Connection) -> None:
            table, _, oldest_arrival, draws_ahead = shard_draws[shard]
            if draws_ahead is None:
                items = shard.draw(table, counts[shard], timeout_seconds)
            else:
                items = shard.take_draws(
                    table, counts[shard], skipped=draws_ahead, timeout_seconds=timeout_seconds
                )
            first = len(self._probabilities)
            try:
                for chunk, probability in items:
                    self._keep(chunk, shares[shard] * probability, oldest_arrival)
            finally:
                by_shard[shard] = slice(first, len(self._probabilities))

        self._shards.each(draw_from, [shard for shard in counts if counts[shard]])
        if not self._probabilities:
            return None
        rows = self._decoder.columns()
        differences = rows.pop(arrivals.FIELD.name).reshape(-1, self._block_format.rows)
        probabilities = np.array(list(self._probabilities.values()))
        return DrawnBlocks(
            rows,
            arrivals.from_differences(differences),
            keys=np.array(list(self._probabilities), np.uint64),
            chances=chances_in(count, probabilities),
            probabilities=probabilities,
            draw_counts=np.array([self._draw_counts[key] for key in self._probabilities]),
            by_shard=by_shard,
        )

    def _keep(self, chunk: Any, probability: float, oldest_arrival: float) -> None:
        """Decodes a block that is wanted and new to this fetch, while the server sends the next."""
        key = chunk.key
        earlier_draws = self._draw_counts.get(key, 0)
        self._draw_counts[key] = earlier_draws + 1
        if key in self._probabilities or len(self._probabilities) == self._most_blocks:
            return
        was_too_old = earlier_draws > 0
        if was_too_old or (oldest_arrival and self._latest_arrival(chunk) < oldest_arrival):
            self.too_old_draws += 1
            return
        self._decoder.add(chunk)
        self._probabilities[key] = probability

    def _latest_arrival(self, chunk: Any) -> int:
        """Decodes only the arrival numbers, since most blocks may be too old."""
        self._arrivals_decoder.clear()
        self._arrivals_decoder.add(chunk)
        differences = self._arrivals_decoder.columns()[arrivals.FIELD.name]
        return int(arrivals.from_differences(differences).max())

    def _make_room(self, blocks: int) -> None:
        if blocks > self._decoder.capacity:
            self._decoder = self._make_decoder(min(2 * blocks, self._most_blocks))
        self._decoder.clear()
        self._probabilities = {}
        self._draw_counts.clear()

    def _make_decoder(self, capacity: int) -> BlockDecoder:
        return BlockDecoder(
            self._block_format, capacity, without=(SOURCE, CONTEXT), appended=(arrivals.FIELD,)
        )


def chances_in(draws: int, probabilities: np.ndarray) -> np.ndarray:
    """Returns the chance that an item comes at least once, given its probability in one draw."""
    with np.errstate(divide="ignore"):  # A table's only item has the probability 1.
        return -np.expm1(draws * np.log1p(-np.minimum(probabilities, 1)))
