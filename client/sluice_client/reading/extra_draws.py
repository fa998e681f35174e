"""Decides how many more blocks to draw when a server's priorities for them do not suit a reader.

A block is a run of rows (time steps of one environment), and a window is a sequence of rows in one.
A server draws a block by the sum of its rows' priorities. A reader may want only some of the rows,
such as the newest or every 16th. Its draws then differ in worth, and it needs more of them.
"""

import math

MOST_DRAWS = 1 << 15  # With small rows, so many take a second or two.

_LEAST_FACTOR = 1.25  # A smaller need is not worth its cost.
_FAR_TOO_FEW = 1 / 2  # Of the draws that a fetch needed.
# Most fetches miss a block that is seldom drawn and worth much, so a need is not forgotten at once.
_LEAST_SHARE_OF_PREVIOUS_FACTOR = 1 / 2


class ExtraDraws:
    """Enlarges one reader's fetches by as much as its latest ones fell short. It does no I/O.

    Args:
        most_blocks: How many blocks fit in the memory for one fetch.

    Attributes:
        were_too_few: Whether the latest fetch had under half of the draws that it needed.
        can_grow: Whether a fetch may have more draws than the latest had.
    """

    def __init__(self, most_blocks: int) -> None:
        self.were_too_few = False
        self.can_grow = True
        self._most_draws = min(most_blocks, MOST_DRAWS)
        self._factor = 1.0

    def draws(self, planned_draws: int) -> int:
        """Returns how many draws to make, in place of so many that would suit the reader."""
        if self._factor < _LEAST_FACTOR:
            return planned_draws
        draws = min(math.ceil(planned_draws * self._factor), self._most_draws)
        return max(draws, planned_draws)

    def observe(self, planned_draws: int, useful_share: float, efficiency: float) -> None:
        """Notes how a fetch went, whose size came from `draws`.

        Args:
            planned_draws: What `draws` was given.
            useful_share: The share of those that the plan expected to be of use.
            efficiency: The fetch's effective number of draws, as a share of all its draws.
        """
        draws = self.draws(planned_draws)
        needed_factor = useful_share / efficiency
        self.were_too_few = draws < _FAR_TOO_FEW * needed_factor * planned_draws
        self.can_grow = draws < self._most_draws
        self._factor = max(needed_factor, self._factor * _LEAST_SHARE_OF_PREVIOUS_FACTOR)
