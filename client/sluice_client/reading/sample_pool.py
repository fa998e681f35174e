"""Fetches blocks over gRPC, and hands out their windows in a random order."""

import threading
from collections.abc import Sequence
from typing import Protocol

import numpy as np

from sluice_client.errors import Unavailable
from sluice_client.network.connection import Connection
from sluice_client.network.shards import Shards
from sluice_client.wire.blocks import CONTEXT, SOURCE, BlockFormat

from .decoding import Columns, column_reader, decode, named_columns
from .read_once_fetcher import ReadOnceFetcher

KEY = "block/key"
RELATIVE_PROBABILITY = (
    "block/odds"  # How many times as likely it was to be drawn as under uniform sampling.
)

_POOL_BLOCKS = 256
_POOL_BYTES = 128 << 20


class WindowExtractor(Protocol):
    """What a reader makes of blocks that are laid end to end."""

    def starts(self, rows: Columns) -> np.ndarray:
        """The first row of each window that is worth reading."""

    def gather(self, rows: Columns, starts: np.ndarray) -> Columns:
        """Copies of those windows, along the first axis."""


class SamplePool:
    """Uses every window of each fetch once, so all windows in the table are equally likely."""

    def __init__(
        self,
        shards: Shards,
        table: str,
        blocks: BlockFormat,
        cut: WindowExtractor,
        *,
        read_once: bool,
        with_probabilities: bool = False,
        rng: np.random.Generator,
    ) -> None:
        """`with_probabilities` adds its block's key and relative probability to each window."""
        self._shards = shards
        self._with_odds = with_probabilities
        self._of_blocks: Columns = {}
        self._table = table
        self._blocks = blocks
        self._cut = cut
        self._takers = (
            {c: ReadOnceFetcher(c, table) for c in shards.connections} if read_once else None
        )
        self._rng = rng
        self._lock = threading.Lock()  # Each iterator over a dataset has a thread of its own.
        self._most = max(min(_POOL_BLOCKS, _POOL_BYTES // blocks.nbytes), 1)
        self._reader = column_reader(blocks, self._most, without=(SOURCE, CONTEXT))
        self._rows: Columns = {}
        self._starts = np.zeros(0, np.int64)
        self._gathered: list[Columns] = []  # What a batch that could not be filled has so far.
        self._gathered_count = 0

    @property
    def held(self) -> int:
        """Windows that have left the table and have not been handed out."""
        return len(self._starts) + self._gathered_count

    def blank(self) -> Columns:
        """One window of zeros, to show the form of a batch."""
        blocks = self._blocks
        rows = {f.name: np.zeros((blocks.rows, *f.shape), f.dtype) for f in blocks.fields}
        of_block = self._describe([0], [1.0])
        return self._gather(rows, of_block, np.array([blocks.frame_stack - 1]))

    def take(self, count: int, *, accept_fewer: bool = False) -> Columns | None:
        """None if the table cannot fill the batch now. Neither that nor an error loses a window."""
        with self._lock:
            while self._gathered_count < count and (len(self._starts) or self._refill()):
                wanted = count - self._gathered_count
                starts, self._starts = self._starts[:wanted], self._starts[wanted:]
                if len(starts):
                    self._gathered.append(self._gather(self._rows, self._of_blocks, starts))
                    self._gathered_count += len(starts)
            if self._gathered_count < (1 if accept_fewer else count):
                return None
            parts, self._gathered, self._gathered_count = self._gathered, [], 0
        if len(parts) == 1:
            return parts[0]
        return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}

    def _gather(self, rows: Columns, of_blocks: Columns, starts: np.ndarray) -> Columns:
        owners = starts // self._blocks.rows if of_blocks else None
        return self._cut.gather(rows, starts) | {k: v[owners] for k, v in of_blocks.items()}

    def _describe(self, keys: Sequence[int], odds: Sequence[float]) -> Columns:
        if not self._with_odds:
            return {}
        return {KEY: np.array(keys, np.uint64).view(np.int64), RELATIVE_PROBABILITY: np.array(odds)}

    def _refill(self) -> bool:
        """Whether it is worth looking for windows again."""
        if not (self._draw() if self._takers is None else self._take_out(self._takers)):
            return False
        self._starts = self._rng.permutation(self._cut.starts(self._rows))
        return self._takers is not None or len(self._starts) > 0

    def _take_out(self, takers: dict[Connection, ReadOnceFetcher]) -> bool:
        taken = self._shards.each(lambda shard: takers[shard].take(-(-self._most // len(takers))))
        fetched = [chunk for part in taken.values() for chunk in part]
        if not fetched and (down := self._shards.down):
            raise Unavailable(f"The shard at {down[0]} may hold more, and does not answer.")
        self._rows = decode(self._blocks, fetched)
        self._of_blocks = self._describe([chunk.key for chunk in fetched], [1.0] * len(fetched))
        return bool(fetched)

    def _draw(self) -> bool:
        """From each shard in proportion to how many blocks it holds."""
        sizes = self._shards.each(lambda shard: shard.tables()[self._table].size)
        if not (total := sum(sizes.values())):
            return False
        # The pool is stale data, so it stays in proportion to a small table.
        odds_of_shards = np.array([*sizes.values()]) / total
        shares = self._rng.multinomial(min(2 * total, self._most), odds_of_shards)
        counts = {shard: int(n) for shard, n in zip(sizes, shares, strict=True) if n}
        self._reader.count, keys, odds = 0, [], []

        def draw(shard: Connection) -> None:
            timeout_seconds = 120.0 if len(sizes) == 1 else 30.0
            for chunk, probability in shard.draw(self._table, counts[shard], timeout_seconds):
                self._reader.add(chunk)  # While the server sends the next.
                keys.append(chunk.key)
                odds.append(probability * sizes[shard])

        self._shards.each(draw, counts)
        self._rows, self._of_blocks = (
            named_columns(self._blocks, self._reader),
            self._describe(keys, odds),
        )
        return bool(keys)
