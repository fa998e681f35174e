"""Makes n-step transitions of rows to which a user's `transforms` have been applied.

A row holds an action, and the reward and the observation that it led to. A block is a run of one
environment's rows, and a window is a sequence of rows inside a block.
"""

import numpy as np

from sluice_client.errors import ConfigError
from sluice_client.reading.decoding import Columns
from sluice_client.reading.episode_bounds import EpisodeLimit
from sluice_client.reading.n_step import TransitionRows
from sluice_client.reading.transformed import TransformedWindows, Transforms
from sluice_client.reading.window_rows import ENDS_EPISODE, MASK
from sluice_client.wire.blocks import KIND, BlockFormat
from sluice_client.wire.layout import RowKind

from .transition_batches import Transitions


class TransformedTransitions:
    """A `WindowExtractor` that transforms the rows of each transition, and then sums its rewards.

    So a transition ends early if one of its steps terminates under a new goal.

    Raises:
        ConfigError: The blocks hold another kind of rows, or the transforms do not fit them.
    """

    def __init__(
        self,
        block_format: BlockFormat,
        transforms: Transforms,
        limit: EpisodeLimit | None,
        rng: np.random.Generator,
        *,
        n_step: int,
        gamma: float,
    ) -> None:
        self._transitions = Transitions(block_format, n_step, gamma)
        if block_format.frame_stack > 1:
            raise ConfigError(
                "This buffer's observations are already stacked, by its server's env.frame_stack. "
                "Leave transforms out."
            )
        finder = TransitionRows(block_format, n_step)
        self._windows = TransformedWindows(finder, block_format, transforms, limit, rng)

    def starts(self, rows: Columns) -> np.ndarray:
        """Returns the position in `rows` of each transition's first observation."""
        return self._windows.starts(rows)

    def gather(self, rows: Columns, starts: np.ndarray) -> Columns:
        """Returns the transitions at `starts`, along the first axis."""
        windows = self._windows.gather(rows, starts)
        count, length = windows[MASK].shape
        end_to_end = {
            name: column.reshape(count * length, *column.shape[2:])
            for name, column in windows.items()
        }
        end_to_end[KIND] = np.where(end_to_end[MASK], RowKind.STEP.value, RowKind.IDLE.value)
        batch = self._transitions.gather(end_to_end, np.arange(count) * length)
        # A new goal may have cleared the flag with which the episode ended.
        batch[ENDS_EPISODE] |= windows[ENDS_EPISODE].any(axis=1)
        return batch
