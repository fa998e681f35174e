"""Finds where episodes begin and end, in blocks that are laid end to end.

A row is one time step of one environment. A block is a run of rows, behind a few context rows that
repeat the end of the block before.
"""

import logging
from typing import NamedTuple

import numpy as np

from sluice_client.errors import ConfigError
from sluice_client.wire.blocks import CONTEXT, INDEX, KIND, PADDING, BlockFormat
from sluice_client.wire.layout import FIRST, IS_LAST, LAST, Layout, RowKind

from .decoding import Columns

_log = logging.getLogger("sluice")


def is_owned(block_format: BlockFormat, rows: Columns) -> np.ndarray:
    """Returns a mask of the rows that are not context."""
    if CONTEXT in rows:  # From a queue, this also marks the rows that its reader has had.
        return ~rows[CONTEXT]
    in_one_block = np.arange(block_format.rows) >= block_format.context
    return np.tile(in_one_block, len(rows[INDEX]) // block_format.rows)


def ends_episode(layout: Layout, rows: Columns, at: np.ndarray | None = None) -> np.ndarray:
    """Says which rows are the last of their episodes: of all, or of those at the positions `at`."""

    def column(name: str) -> np.ndarray:
        return rows[name] if at is None else rows[name].take(at, mode="clip")

    if layout.alignment == "nest":
        return column(IS_LAST)
    if layout.alignment == "gymnasium":
        return column("terminated") | column("truncated")
    return column("step_type") == LAST


def begins_episode(layout: Layout, rows: Columns, at: np.ndarray) -> np.ndarray:
    """Says which of the rows at the positions `at` are known to be the first of their episodes.

    None of them may be the first position of a block, which has nothing before it to tell by.
    """
    index = rows[INDEX].take(at, mode="clip")
    begins = (index == 0) | ends_episode(layout, rows, at - 1)
    if layout.alignment == "gymnasium":  # An episode that was abandoned has no last row.
        begins |= rows[KIND].take(at, mode="clip") == RowKind.RESET.value
    elif layout.alignment == "trajectory":
        begins |= rows["step_type"].take(at, mode="clip") == FIRST
    return begins & (index != PADDING)


class EpisodeLimit(NamedTuple):
    """A buffer's `max_episode_steps`, with the config key that sets it."""

    steps: int
    key: str

    @property
    def rows(self) -> int:
        """The most rows of an episode, which may have one more for an observation with no step."""
        return self.steps + 1


class FinishedEpisodes:
    """Finds the episodes that have ended and are within a buffer's limit.

    An episode belongs to the block that owns its last row, whose context has all its other rows. So
    each is found exactly once. A longer one is left out even if it happens to lie in one block, so
    that the boundaries of blocks favour none. The first time, that is logged.

    Raises:
        ConfigError: The blocks have too little context for such episodes.
    """

    def __init__(self, block_format: BlockFormat, limit: EpisodeLimit) -> None:
        if block_format.context < limit.rows:
            raise ConfigError(
                f"The server has restarted without the {limit.key} of {limit.steps} that it had "
                "when this reader was made. Restart it as it was, or make a new reader."
            )
        self._block_format = block_format
        self._layout = block_format.layout
        self._limit = limit
        self._has_warned = False

    def find(self, rows: Columns) -> tuple[np.ndarray, np.ndarray]:
        """Returns the positions of the episodes' first rows, and those of their last rows.

        If the beginning of an episode is not stored, its first row is the earliest that is.
        """
        is_real = rows[INDEX] != PADDING
        is_last = ends_episode(self._layout, rows)
        lasts = np.flatnonzero(is_last & is_real & is_owned(self._block_format, rows))

        is_boundary = begins_episode(self._layout, rows, np.arange(len(is_real)))
        is_boundary[1:] |= is_real[1:] & ~is_real[:-1]
        is_boundary[:: self._block_format.rows] = True
        boundaries = np.flatnonzero(is_boundary)
        firsts = boundaries[np.searchsorted(boundaries, lasts, side="right") - 1]

        fits = lasts - firsts < self._limit.rows
        if not fits.all():
            self._warn_of_long_episodes()
        return firsts[fits], lasts[fits]

    def last_rows(self, rows: Columns, at: np.ndarray) -> np.ndarray:
        """Returns where the episodes end that have the positions `at`. `find` must give them."""
        lasts = np.flatnonzero(ends_episode(self._layout, rows))
        return lasts[np.searchsorted(lasts, at)]

    def _warn_of_long_episodes(self) -> None:
        if not self._has_warned:
            self._has_warned = True
            _log.warning(
                "Some episodes are longer than %s (%d), so this reader leaves them out. To read "
                "them, restart the server with a larger value, and make a new reader.",
                self._limit.key,
                self._limit.steps,
            )
