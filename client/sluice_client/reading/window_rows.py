"""Says which rows of some blocks make up each window of a batch, and copies them out.

A row is one time step of one environment, a block is a run of rows, and a window is a sequence of
rows inside a block.
"""

from typing import NamedTuple, Protocol

import numpy as np

from .decoding import Columns

# The two columns that each window gets. No field can have these names, as with `KEY`.
ENDS_EPISODE = "%last"
MASK = "%mask"


class WindowRows(NamedTuple):
    """Where some windows of equal length lie, in blocks that are laid end to end.

    Attributes:
        starts: The position of each window's first row after the burn-in, as [windows].
        positions: The position of each row, as [windows, time]. That of padding means nothing.
        mask: As [windows, time], false for padding.
        is_last: As [windows, time], true for the last row of an episode.
    """

    starts: np.ndarray
    positions: np.ndarray
    mask: np.ndarray
    is_last: np.ndarray

    def copy(self, rows: Columns, names: list[str]) -> Columns:
        """Returns these fields as [windows, time, ...], with `MASK` and `ENDS_EPISODE`."""
        if self.mask.all():
            batch = {name: rows[name].take(self.positions, axis=0) for name in names}
        else:
            batch = {name: self.take(rows[name], self.positions) for name in names}
        batch[ENDS_EPISODE] = self.is_last
        batch[MASK] = self.mask
        return batch

    def take(self, column: np.ndarray, positions: np.ndarray) -> np.ndarray:
        """Returns a column's values at `positions`, of [windows, time, ...], and 0 as padding."""
        if 2 * np.count_nonzero(self.mask) > self.mask.size:
            values = column.take(positions, axis=0, mode="clip")
            values[~self.mask] = 0
            return values
        # Zeros that are never touched cost nothing, and short episodes are mostly padding.
        values = np.zeros((*positions.shape, *column.shape[1:]), column.dtype)
        values[self.mask] = column.take(positions[self.mask], axis=0, mode="clip")
        return values


class WindowFinder(Protocol):
    """Finds the windows in blocks that are laid end to end, and says which rows each has."""

    def starts(self, rows: Columns) -> np.ndarray:
        """Returns the position in `rows` of each window's first row after the burn-in."""

    def locate(self, rows: Columns, starts: np.ndarray) -> WindowRows:
        """Returns where the rows of the windows at `starts` lie."""
