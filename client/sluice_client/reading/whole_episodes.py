"""Cuts whole episodes out of blocks, and changes no field.

A row is one time step of one environment, and a block is a run of rows.
"""

import numpy as np

from sluice_client.wire.blocks import BlockFormat

from .decoding import Columns
from .episode_bounds import EpisodeLimit, FinishedEpisodes, begins_episode
from .window_rows import WindowRows


class WholeEpisodes:
    """A `WindowExtractor` whose examples are finished episodes, padded to the buffer's limit."""

    def __init__(self, block_format: BlockFormat, limit: EpisodeLimit) -> None:
        self._layout = block_format.layout
        self._episodes = FinishedEpisodes(block_format, limit)
        self._names = [field.name for field in self._layout.fields]
        self._offsets = np.arange(limit.rows)

    def starts(self, rows: Columns) -> np.ndarray:
        """Returns the position of the first row of each episode that has all its rows, in order."""
        firsts, _ = self._episodes.find(rows)
        return firsts[begins_episode(self._layout, rows, firsts)]

    def locate(self, rows: Columns, starts: np.ndarray) -> WindowRows:
        """Returns where the rows of the episodes that begin at `starts` lie."""
        positions = starts[:, None] + self._offsets
        lasts = self._episodes.last_rows(rows, starts)[:, None]
        return WindowRows(starts, positions, mask=positions <= lasts, is_last=positions == lasts)

    def gather(self, rows: Columns, starts: np.ndarray) -> Columns:
        """Returns the episodes at `starts` as [len(starts), time, ...], with `MASK` and more."""
        return self.locate(rows, starts).copy(rows, self._names)
