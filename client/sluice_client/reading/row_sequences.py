"""Cuts sequences of rows out of blocks, within episodes or across them, and changes no field.

A row is one time step of one environment. A block is a run of rows, behind a few context rows that
repeat the end of the block before. A sequence belongs to the block that owns its last real row.
"""

import numpy as np

from sluice_client.wire.blocks import CONTEXT, INDEX, KIND, PADDING, BlockFormat
from sluice_client.wire.layout import IS_LAST, LAST, Layout, RowKind

from .decoding import Columns

# The two columns that each sequence gets. No field can have these names, as with `KEY`.
ENDS_EPISODE = "%last"
MASK = "%mask"


class RowSequences:
    """A `WindowExtractor` whose examples are `length` successive rows, as they were written.

    Args:
        block_format: The format of the blocks.
        length: The rows in a sequence.
        stride: A sequence starts at a row whose number is a multiple of this. Within episodes, so
            that none is left out, each episode's first and last sequence are added to those.
        within_episodes: Whether no sequence may cross an episode's end. A shorter episode is then
            one sequence, padded with zeros.
    """

    def __init__(
        self, block_format: BlockFormat, length: int, stride: int, *, within_episodes: bool
    ) -> None:
        self._block_format = block_format
        self._layout = block_format.layout
        self._length = length
        self._stride = stride
        self._within_episodes = within_episodes
        self._names = [field.name for field in self._layout.fields]
        self._offsets = np.arange(length)

    def starts(self, rows: Columns) -> np.ndarray:
        """Returns the position in `rows` of the first row of each sequence, in order."""
        is_real = rows[INDEX] != PADDING
        ends = np.flatnonzero(is_real & is_owned(self._block_format, rows))
        is_last = ends_episode(self._layout, rows) & self._within_episodes
        begins_episode = self._begins_episode(rows, is_last)
        starts = ends - (self._length - 1)
        if self._length > 1:
            earliest = self._earliest_starts(is_real, begins_episode)[ends]
            is_kept = (starts >= earliest) | is_last[ends]
            starts = np.maximum(starts, earliest)[is_kept]
            ends = ends[is_kept]
        if self._stride == 1:
            return starts
        is_on_stride = rows[INDEX][starts] % self._stride == 0
        return starts[is_on_stride | begins_episode[starts] | is_last[ends]]

    def gather(self, rows: Columns, starts: np.ndarray) -> Columns:
        """Returns the sequences at `starts` as [len(starts), length, ...], with `MASK` and more."""
        positions = starts[:, None] + self._offsets
        # A short episode's padding may lie beyond the last block.
        batch = {name: rows[name].take(positions, axis=0, mode="clip") for name in self._names}
        is_last = ends_episode(self._layout, batch)
        mask = np.ones(positions.shape, bool)
        if self._within_episodes and is_last[:, :-1].any():
            mask[:, 1:] = ~np.logical_or.accumulate(is_last[:, :-1], axis=1)
            is_last = is_last & mask
            padding = np.nonzero(~mask)
            for column in batch.values():
                column[padding] = 0
        batch[ENDS_EPISODE] = is_last
        batch[MASK] = mask
        return batch

    def _begins_episode(self, rows: Columns, is_last: np.ndarray) -> np.ndarray:
        """Marks the episodes' first rows, or none if sequences may run across episodes."""
        begins = np.zeros(len(is_last), bool)
        begins[1:] = is_last[:-1]
        if self._within_episodes and self._layout.alignment == "gymnasium":
            begins |= rows[KIND] == RowKind.RESET.value  # A failed episode has no last row.
        return begins

    def _earliest_starts(self, is_real: np.ndarray, begins_episode: np.ndarray) -> np.ndarray:
        """Returns for each row the earliest position at which a sequence with it can start."""
        is_boundary = begins_episode.copy()
        is_boundary[1:] |= ~is_real[:-1]
        is_boundary[:: self._block_format.rows] = True
        return np.maximum.accumulate(is_boundary * np.arange(len(is_boundary)))


def is_owned(block_format: BlockFormat, rows: Columns) -> np.ndarray:
    """Returns a mask of the rows that are not context, in blocks that are laid end to end."""
    if CONTEXT in rows:  # From a queue, this also marks the rows that its reader has had.
        return ~rows[CONTEXT]
    in_one_block = np.arange(block_format.rows) >= block_format.context
    return np.tile(in_one_block, len(rows[INDEX]) // block_format.rows)


def ends_episode(layout: Layout, columns: Columns) -> np.ndarray:
    """Returns a mask of the rows that are the last of their episodes."""
    if layout.alignment == "nest":
        return columns[IS_LAST]
    if layout.alignment == "gymnasium":
        return columns["terminated"] | columns["truncated"]
    return columns["step_type"] == LAST
