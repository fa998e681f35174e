"""Windows of rows as n-step transitions."""

from collections.abc import Sequence

import numpy as np

from sluice_core.blocks import KIND, BlockFormat
from sluice_core.layout import Kind
from sluice_core.spaces import Leaf

from . import targets
from .windows import Columns, observations


class TransitionCut:
    def __init__(
        self, blocks: BlockFormat, leaves: Sequence[Leaf], n_step: int, gamma: float
    ) -> None:
        self._blocks, self._leaves, self._n_step, self._gamma = blocks, leaves, n_step, gamma

    def starts(self, rows: Columns) -> np.ndarray:
        starts = self._blocks.window_starts(rows, self._n_step + 1)
        return starts[rows[KIND][starts + 1] == Kind.STEP.value]

    def gather(self, rows: Columns, starts: np.ndarray) -> Columns:
        after = starts[:, None] + np.arange(1, self._n_step + 1)
        reward, discount, steps = targets.n_step_returns(
            rewards=rows["reward"][after],
            terminated=rows["terminated"][after],
            is_step=rows[KIND][after] == Kind.STEP.value,
            gamma=self._gamma,
        )
        batch = {"action": rows["action"][starts + 1], "reward": reward, "discount": discount}
        for prefix, at in (("before", starts), ("after", starts + steps)):
            seen = observations(self._blocks, self._leaves, rows, at)
            batch |= {f"{prefix}/{index}": array for index, array in enumerate(seen)}
        return batch


def side(batch: dict, prefix: str) -> list:
    """The observation "before" or "after", out of a batch."""
    count = sum(name.startswith(f"{prefix}/") for name in batch)
    return [batch[f"{prefix}/{index}"] for index in range(count)]
