"""Finds the n-step transitions in blocks of the rows that Sluice's actors write.

Such a row holds an action, and the reward and the observation that it led to. So the action in row
i + 1 was chosen from the observation in row i. An episode begins with a reset row, which has only
an observation. A block is a run of one environment's rows, behind a few context rows that repeat
the end of the block before.
"""

from typing import NamedTuple

import numpy as np

from sluice_client.wire.blocks import INDEX, KIND, PADDING, BlockFormat
from sluice_client.wire.layout import RowKind

from .decoding import Columns
from .episode_bounds import ends_episode, is_owned
from .window_rows import WindowRows


class NStepReturns(NamedTuple):
    """The parts of the target `reward + discount * value`. Every array is [windows].

    Attributes:
        reward: The discounted sum of the rewards of the steps that were used.
        discount: The discount of the value after the last of them. It is 0 after a termination.
        steps: How many steps were used: n, or fewer if the episode ended.
    """

    reward: np.ndarray
    discount: np.ndarray
    steps: np.ndarray


class TransitionRows:
    """A `WindowFinder` of the rows of each transition: its first observation's, and its steps."""

    def __init__(self, block_format: BlockFormat, n_step: int) -> None:
        self._block_format = block_format
        self._n_step = n_step
        self._offsets = np.arange(n_step + 1)

    def starts(self, rows: Columns) -> np.ndarray:
        """Returns the position in `rows` of each transition's first observation."""
        return transition_starts(self._block_format, rows, self._n_step)

    def locate(self, rows: Columns, starts: np.ndarray) -> WindowRows:
        """Returns `n_step + 1` rows for each, of which those after an episode's end are padding."""
        positions = starts[:, None] + self._offsets
        steps = transition_returns(rows, starts, self._n_step, gamma=1.0).steps
        mask = self._offsets <= steps[:, None]
        is_last = ends_episode(self._block_format.layout, rows, positions)
        return WindowRows(starts, positions, mask, is_last & mask)


def transition_starts(block_format: BlockFormat, rows: Columns, n_step: int) -> np.ndarray:
    """Returns the position of each transition's first observation, in blocks laid end to end.

    A transition is complete at the row of its n-th step, or sooner at a row that ends its episode
    or begins the next. It belongs to the block that owns that row, so each is found exactly once,
    and an episode's last transitions are there even if no row follows them.
    """
    is_real = rows[INDEX] != PADDING
    is_reset = rows[KIND] == RowKind.RESET.value
    is_last = rows["terminated"] | rows["truncated"]
    starts = np.flatnonzero(is_real[:-1] & ~is_last[:-1] & ~is_reset[1:])

    row_count = len(is_real)
    boundaries = np.where(is_last | is_reset, np.arange(row_count), row_count)
    next_boundary = np.minimum.accumulate(boundaries[::-1])[::-1]
    ends = np.minimum(starts + n_step, next_boundary[starts + 1])

    is_in_one_block = starts // block_format.rows == ends // block_format.rows
    can_complete = is_real & is_owned(block_format, rows)
    starts = starts[is_in_one_block & can_complete.take(ends, mode="clip")]
    return block_format.with_whole_stacks(rows, starts)


def transition_returns(
    rows: Columns, starts: np.ndarray, n_step: int, gamma: float
) -> NStepReturns:
    """Returns the rewards and discounts of the transitions at these `transition_starts`."""
    following = starts[:, None] + np.arange(1, n_step + 1)
    following = np.minimum(following, len(rows[KIND]) - 1)  # An episode may end with the last row.
    terminated = rows["terminated"][following]
    is_last = terminated | rows["truncated"][following]
    is_step = rows[KIND][following] == RowKind.STEP.value
    is_step[:, 1:] &= ~is_last[:, :-1]  # Padding or another block may follow, and not a reset.
    return n_step_returns(
        rewards=rows["reward"][following], terminated=terminated, is_step=is_step, gamma=gamma
    )


def n_step_returns(
    *, rewards: np.ndarray, terminated: np.ndarray, is_step: np.ndarray, gamma: float
) -> NStepReturns:
    """Sums the discounted rewards of each window of n rows, up to the end of its first episode.

    Args:
        rewards: Each row's reward, [windows, n].
        terminated: Whether a row ended its episode other than by truncation, [windows, n].
        is_step: False for a row that starts the next episode, [windows, n]. The first row of each
            window must be a step.
        gamma: The discount.

    Raises:
        ValueError: If the arrays are not all [windows, n].
    """
    if not rewards.shape == terminated.shape == is_step.shape or rewards.ndim != 2:
        raise ValueError("Every array must be [windows, n].")
    in_first_episode = np.logical_and.accumulate(is_step, axis=1)
    steps = in_first_episode.sum(axis=1)
    step_discounts = gamma ** np.arange(rewards.shape[1])
    reward = (rewards * in_first_episode) @ step_discounts
    has_terminated = (terminated & in_first_episode).any(axis=1)
    discount = np.where(has_terminated, 0.0, gamma**steps)
    return NStepReturns(reward.astype(np.float32), discount.astype(np.float32), steps)
