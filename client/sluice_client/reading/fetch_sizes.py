"""Decides how many blocks a reader fetches at once, and how many batches it draws from them.

A block is a run of rows (time steps of one environment), and a window is a sequence of rows in one.
Rows that lie close together are alike, so a batch should have few windows from any one *stretch* of
64 rows. The reader therefore splits the windows of a fetch into *strata* that are each a little
longer than a stretch, and a batch takes one window from each.
"""

import math
from typing import NamedTuple

import numpy as np

from sluice_client.wire.blocks import BlockFormat

MOST_BYTES = 1 << 30  # Of the blocks of one fetch, once they are decompressed.
MOST_BATCHES = 85  # From one fetch, on average. New steps cannot show before the next.

_STRETCH_ROWS = 64
# Two neighbouring strata can give the same stretch. At this length, one in eight does.
_STRETCHES_IN_STRATUM = 1.125
# A fetch may give a few windows twice, as independent draws from a buffer of usual size do.
_MOST_DRAWS_PER_WINDOW = 1.2
# Small batches need few blocks, but successive ones should not all come from the same few.
_LEAST_BLOCKS = 64
_MOST_BYTES_OF_LEAST_BLOCKS = 2 << 20
_CHANCE_OF_MISSING_A_BLOCK = 1e-4  # When a fetch is meant to find every block of a small table.
_WEIGHT_OF_LATEST_FETCH = 0.25


class FetchSize(NamedTuple):
    """The plan for one fetch.

    Attributes:
        draws: How many times to draw a block.
        covers_table: Whether that should find every block, so that strata are not needed.
        strata: The windows in a batch, or in a part of one that is too large for one fetch.
        batches: How many of those to draw from the blocks, on average.
    """

    draws: int
    covers_table: bool
    strata: int
    batches: float


class _MeanBlock(NamedTuple):
    windows: float
    windows_in_stretch: float


class FetchSizer:
    """Sizes the fetches of one reader, by what its earlier blocks were like. It does no I/O.

    Attributes:
        most_blocks: How many blocks fit in the memory for one fetch.
        has_seen_blocks: Whether `observe` has been called. Until then it expects full blocks.
    """

    def __init__(self, block_format: BlockFormat, batch_size: int) -> None:
        self.most_blocks = max(MOST_BYTES // block_format.nbytes, 1)
        self.has_seen_blocks = False
        self._batch_size = batch_size
        that_are_cheap = _MOST_BYTES_OF_LEAST_BLOCKS // block_format.nbytes
        self._least_blocks = min(_LEAST_BLOCKS, that_are_cheap)
        self._mean = _MeanBlock(block_format.length, min(block_format.length, _STRETCH_ROWS))

    def observe(self, own_rows: np.ndarray, window_count: int) -> None:
        """Notes how many rows each block of a fetch owned, and how many windows all of them had."""
        row_count = own_rows.sum()
        window_count = max(window_count, 1)
        stretch_rows = np.minimum(own_rows, _STRETCH_ROWS) @ own_rows / row_count
        latest = np.array([window_count / len(own_rows), stretch_rows * window_count / row_count])
        weight = _WEIGHT_OF_LATEST_FETCH if self.has_seen_blocks else 1.0
        self._mean = _MeanBlock(*(weight * latest + (1 - weight) * np.array(self._mean)))
        self.has_seen_blocks = True

    def size(self, table_blocks: int, wanted: int, useful_share: float = 1.0) -> FetchSize:
        """Plans the next fetch.

        Args:
            table_blocks: How many blocks the table holds.
            wanted: How many windows the reader is waiting for.
            useful_share: The share of the blocks that it will not throw away as too old.
        """
        stratum_windows = _STRETCHES_IN_STRATUM * max(self._mean.windows_in_stretch, 1)
        stratum_blocks = stratum_windows / self._mean.windows
        blocks = max(math.ceil(self._batch_size * stratum_blocks), self._least_blocks)
        strata = self._batch_size
        batches = min(_MOST_DRAWS_PER_WINDOW * blocks * self._mean.windows / strata, MOST_BATCHES)
        if min(blocks, table_blocks * useful_share) > self.most_blocks:
            strata = max(min(int(self.most_blocks / stratum_blocks), wanted), 1)
            blocks = math.ceil(strata * stratum_blocks)
            batches = 0  # That is the least, as a second would put the same strata in one batch.
        draws = math.ceil(blocks / useful_share)
        enough = _draws_to_cover(table_blocks)
        return FetchSize(min(draws, enough), draws >= enough, strata, batches)


def _draws_to_cover(table_blocks: int) -> int:
    """Returns how many uniform draws find every block, by the coupon collector's bound."""
    return math.ceil(table_blocks * math.log(max(table_blocks, 1) / _CHANCE_OF_MISSING_A_BLOCK))
