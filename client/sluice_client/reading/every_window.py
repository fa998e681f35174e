"""Chooses every window of the blocks that a reader takes out of a read-once table or a queue.

A block is a run of rows (time steps of one environment), and a window is a sequence of rows in one.
"""

import numpy as np

from sluice_client.wire.blocks import BlockFormat

from .block_samplers import BlockSampler
from .sample_pool import AGE, KEY, RELATIVE_PROBABILITY, WindowExtractor, Windows

UNKNOWN_AGE = -1


class EveryWindow:
    """A `WindowSource` whose windows come once each, and never expire.

    A window's key is that of its block, and its age is `UNKNOWN_AGE`.

    Args:
        sampler: Takes blocks out of the table.
        block_format: Their format.
        extractor: Finds their windows.
        rng: Shuffles those. With None they stay in order.
    """

    def __init__(
        self,
        sampler: BlockSampler,
        block_format: BlockFormat,
        extractor: WindowExtractor,
        rng: np.random.Generator | None,
    ) -> None:
        self.sampler = sampler
        self._block_rows = block_format.rows
        self._extractor = extractor
        self._rng = rng

    def draw(self, wanted: int) -> Windows | None:
        """Returns the windows of one fetch, which may be none, or None if the table is empty."""
        fetched = self.sampler.fetch()
        if fetched is None:
            return None
        starts = self._extractor.starts(fetched.rows)
        if self._rng is not None:
            starts = self._rng.permutation(starts)
        block_keys = np.array(fetched.keys, np.uint64).view(np.int64)
        labels = {
            KEY: block_keys[starts // self._block_rows],
            AGE: np.full(len(starts), UNKNOWN_AGE, np.int64),
            RELATIVE_PROBABILITY: np.ones(len(starts)),
        }
        return Windows(fetched.rows, starts, labels)
