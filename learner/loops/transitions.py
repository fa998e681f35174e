"""Makes the n-step transitions that off-policy algorithms train on, from replay's rows.

A row holds an action, and the reward and the observation that it led to. So the action in row i + 1
was chosen from the observation in row i. An episode begins with a reset row, which has only an
observation. A leaf is one of the arrays that an observation consists of.
"""

from collections.abc import Mapping, Sequence
from typing import Any, Literal

import numpy as np

from sluice_client.reading.decoding import Columns
from sluice_client.reading.n_step import NStepReturns, transition_returns, transition_starts
from sluice_client.wire.blocks import BlockFormat
from sluice_core.spaces.actions import is_action
from sluice_core.spaces.leaves import Leaf

from .observations import observations


class TransitionExtractor:
    """Finds the transitions in blocks that are laid end to end, and gathers them into a batch.

    A transition comes from a window of `n_step + 1` rows, and stops early at its episode's end.

    Attributes:
        block_format: The format of the blocks.
        leaves: The arrays of an observation.
        n_step: The most steps in a transition.
        gamma: The discount of one step.
    """

    def __init__(
        self, block_format: BlockFormat, leaves: Sequence[Leaf], n_step: int, gamma: float
    ) -> None:
        self.block_format = block_format
        self.leaves = leaves
        self.n_step = n_step
        self.gamma = gamma

    def starts(self, rows: Columns) -> np.ndarray:
        """Returns the first row of each transition. An episode's last row starts none."""
        return transition_starts(self.block_format, rows, self.n_step)

    def gather(self, rows: Columns, starts: np.ndarray) -> Columns:
        """Returns the transitions that begin at `starts`, along the first axis.

        The columns are the action's, the n-step `reward`, the `discount` of the value that follows,
        and the observations "before" and "after", which `observations_in` takes out.
        """
        returns = transition_returns(rows, starts, self.n_step, self.gamma)
        return self.gather_with(rows, starts, returns)

    def gather_with(self, rows: Columns, starts: np.ndarray, returns: NStepReturns) -> Columns:
        """Does as `gather` does, with the given rewards, discounts and numbers of steps."""
        reward, discount, steps = returns
        batch = {name: column[starts + 1] for name, column in rows.items() if is_action(name)}
        batch |= {"reward": reward, "discount": discount}
        for when, at in (("before", starts), ("after", starts + steps)):
            arrays = observations(self.block_format, self.leaves, rows, at)
            for index, array in enumerate(arrays):
                batch[f"{when}/{index}"] = array
        return batch


def observations_in(batch: Mapping[str, Any], when: Literal["before", "after"]) -> list[Any]:
    """Returns the observations before or after a batch's transitions: one array for each leaf."""
    leaf_count = sum(name.startswith(f"{when}/") for name in batch)
    return [batch[f"{when}/{index}"] for index in range(leaf_count)]
