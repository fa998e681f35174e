"""Cuts sequences of rows out of blocks, within episodes or across them, and changes no field.

A row is one time step of one environment. A block is a run of rows, behind a few context rows that
repeat the end of the block before. A sequence belongs to the block that owns its last real row.
"""

import numpy as np

from sluice_client.wire.blocks import INDEX, KIND, PADDING, BlockFormat
from sluice_client.wire.layout import RowKind

from .decoding import Columns
from .episode_bounds import begins_episode, ends_episode, is_owned
from .runs import LEAST_LONG_RUN, take_runs
from .window_rows import ENDS_EPISODE, MASK, WindowRows


class RowSequences:
    """A `WindowExtractor` whose examples are `length` successive rows, as they were written.

    Args:
        block_format: The format of the blocks.
        length: The rows in a sequence.
        stride: A sequence starts at a row whose number is a multiple of this. Within episodes, so
            that none is left out, each episode's first and last sequence are added to those.
        within_episodes: Whether no sequence may cross an episode's end. A shorter episode is then
            one sequence, padded with zeros.
        burn_in: How many earlier rows each sequence has before its `length`. Zeros stand in for
            those that its environment lacks or, within episodes, its episode. So the sequences
            start at the same rows as they do without a burn-in.
    """

    def __init__(
        self,
        block_format: BlockFormat,
        length: int,
        stride: int,
        *,
        within_episodes: bool,
        burn_in: int = 0,
    ) -> None:
        self._block_format = block_format
        self._layout = block_format.layout
        self._length = length
        self._stride = stride
        self._within_episodes = within_episodes
        self._names = [field.name for field in self._layout.fields]
        self._burn_in = burn_in
        self._offsets = np.arange(-burn_in, length)

    def starts(self, rows: Columns) -> np.ndarray:
        """Returns where in `rows` each sequence has its first row after the burn-in, in order."""
        is_real = rows[INDEX] != PADDING
        ends = np.flatnonzero(is_real & is_owned(self._block_format, rows))
        is_last = ends_episode(self._layout, rows) & self._within_episodes
        is_first = self._first_rows(rows, is_last)
        starts = ends - (self._length - 1)
        if self._length > 1:
            earliest = self._earliest_starts(is_real, is_first)[ends]
            is_kept = (starts >= earliest) | is_last[ends]
            starts = np.maximum(starts, earliest)[is_kept]
            ends = ends[is_kept]
        if self._stride == 1:
            return starts
        is_on_stride = rows[INDEX][starts] % self._stride == 0
        return starts[is_on_stride | is_first[starts] | is_last[ends]]

    def locate(self, rows: Columns, starts: np.ndarray) -> WindowRows:
        """Returns where the rows of the sequences at `starts` lie."""
        positions = starts[:, None] + self._offsets
        is_last = ends_episode(self._layout, rows, positions)
        mask = np.ones(positions.shape, bool)
        burn_in = self._burn_in
        if self._within_episodes and is_last[:, burn_in:-1].any():
            mask[:, burn_in + 1 :] = ~np.logical_or.accumulate(is_last[:, burn_in:-1], axis=1)
        if burn_in:
            mask[:, :burn_in] = self._burn_in_mask(rows, positions[:, :burn_in])
        return WindowRows(starts, positions, mask, is_last & mask)

    def gather(self, rows: Columns, starts: np.ndarray) -> Columns:
        """Returns the sequences at `starts` as [len(starts), time, ...], with `MASK` and more."""
        if self._length >= LEAST_LONG_RUN:
            unpadded = self._gather_unpadded(rows, starts)
            if unpadded is not None:
                return unpadded
        return self.locate(rows, starts).copy(rows, self._names)

    def _gather_unpadded(self, rows: Columns, starts: np.ndarray) -> Columns | None:
        """Does as `gather` does, but faster. Returns None if any sequence may need padding."""
        length = self._length
        if self._burn_in or starts.max(initial=0) + length > len(rows[INDEX]):
            return None
        is_last = take_runs(ends_episode(self._layout, rows), starts, length)
        if self._within_episodes and is_last[:, :-1].any():
            return None
        batch = {name: take_runs(rows[name], starts, length) for name in self._names}
        return batch | {ENDS_EPISODE: is_last, MASK: np.ones(is_last.shape, bool)}

    def _burn_in_mask(self, rows: Columns, positions: np.ndarray) -> np.ndarray:
        """Says which rows at these positions, of [sequences, burn_in], lead up to the sequence."""
        is_cut_off = rows[INDEX].take(positions, mode="clip") == PADDING
        if self._within_episodes:
            is_cut_off |= begins_episode(self._layout, rows, positions + 1)
        return ~np.logical_or.accumulate(is_cut_off[:, ::-1], axis=1)[:, ::-1]

    def _first_rows(self, rows: Columns, is_last: np.ndarray) -> np.ndarray:
        """Marks the episodes' first rows, or none if sequences may run across episodes."""
        begins = np.zeros(len(is_last), bool)
        begins[1:] = is_last[:-1]
        if self._within_episodes and self._layout.alignment == "gymnasium":
            begins |= rows[KIND] == RowKind.RESET.value  # A failed episode has no last row.
        return begins

    def _earliest_starts(self, is_real: np.ndarray, is_first: np.ndarray) -> np.ndarray:
        """Returns for each row the earliest position at which a sequence with it can start."""
        is_boundary = is_first.copy()
        is_boundary[1:] |= ~is_real[:-1]
        is_boundary[:: self._block_format.rows] = True
        return np.maximum.accumulate(is_boundary * np.arange(len(is_boundary)))
