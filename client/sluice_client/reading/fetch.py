"""Says what one fetch of blocks is worth to its reader, and what it suggests about their table.

A block is a run of rows (time steps of one environment), and a window is a sequence of rows in one.
Each window has a *mass*, in proportion to which it is to be drawn. A window is *new* if it is among
the newest that the reader asked for, as all are if it did not ask.
"""

import dataclasses
import functools
from typing import NamedTuple

import numpy as np

from sluice_client.wire.blocks import INDEX, KIND, PADDING
from sluice_client.wire.layout import RowKind

from .block_drawer import DrawnBlocks
from .distributions import RowMasses
from .mean_mass import FetchEstimates


class BlockSums(NamedTuple):
    """The mass of some windows in each block, and their number."""

    masses: np.ndarray
    counts: np.ndarray


@dataclasses.dataclass(frozen=True)
class Fetch:
    """Some drawn blocks, and the reader's windows in them.

    Attributes:
        blocks: Those that were kept.
        draws: How many draws there were, with those of blocks that were thrown away as too old.
        row_masses: The masses and keys of their rows.
        all_starts: Where in the rows each window starts.
        starts: The same, for the new windows.
        ages: As [blocks, rows], the age of each row.
        step_counts: How many new steps each block owns.
        table_steps: How many new steps the whole table has.
    """

    blocks: DrawnBlocks
    draws: int
    row_masses: RowMasses
    all_starts: np.ndarray
    starts: np.ndarray
    ages: np.ndarray
    step_counts: np.ndarray
    table_steps: float

    def effective_draws(self) -> float:
        """Returns how many draws by the reader's own masses would be as good as these.

        It is Kish's effective sample size of the draws, each weighted by the reader's mass in its
        block, divided by the block's probability.
        """
        masses, window_counts = self._new_sums
        if not masses.any():  # The reader is waiting for windows, which more draws would not find.
            return float(self.blocks.draw_counts.sum())
        weights = masses / self.blocks.probabilities
        bounds = weights
        if len(self.starts) < len(self.all_starts) and self.step_counts.sum() < self.table_steps:
            # A block that is drawn for the high priorities of its old rows may be the only one to
            # come. Its draws must then count for less, or they would look equal, and so enough.
            all_masses, all_window_counts = self._sum_by_block(self.all_starts)
            masses_if_level = all_masses * window_counts / np.maximum(all_window_counts, 1)
            bounds = np.maximum(masses, masses_if_level) / self.blocks.probabilities
        draw_counts = self.blocks.draw_counts
        return float((draw_counts @ weights) ** 2 / (draw_counts @ (weights * bounds)))

    def estimates(self) -> FetchEstimates:
        """Returns what the blocks suggest about all the new steps of the table."""
        masses, window_counts = self._new_sums
        inverse_chances = 1 / self.blocks.chances
        weights = masses / self.blocks.probabilities
        return FetchEstimates(
            mass=masses @ inverse_chances,
            mass_by_draws=weights @ self.blocks.draw_counts / self.draws,
            windows=window_counts @ inverse_chances,
            steps=self.step_counts @ inverse_chances,
        )

    @functools.cached_property
    def _new_sums(self) -> BlockSums:
        return self._sum_by_block(self.starts)

    def _sum_by_block(self, starts: np.ndarray) -> BlockSums:
        is_start = np.zeros(self.ages.shape)
        is_start.ravel()[starts] = 1
        masses = np.einsum("ij,ij->i", self.row_masses.masses, is_start)
        return BlockSums(masses, counts=is_start.sum(axis=1))


def count_steps(
    blocks: DrawnBlocks, is_new: np.ndarray, context: int, *, with_reset_rows: bool
) -> np.ndarray:
    """Returns how many new steps each block owns.

    Args:
        blocks: The blocks.
        is_new: As [blocks, rows], the rows that are new enough.
        context: The context rows of a block, which come before the rows that it owns.
        with_reset_rows: Count those too, as a reader's `newest` does and a table's steps do not.
    """
    is_step = blocks.rows[INDEX] != PADDING
    if not with_reset_rows:
        is_step &= blocks.rows[KIND] == RowKind.STEP.value
    is_counted = is_new & is_step.reshape(is_new.shape)
    return np.count_nonzero(is_counted[:, context:], axis=1)
