"""Windows of rows as n-step transitions."""

from collections.abc import Sequence

import numpy as np

from sluice_client.reading.decoding import Columns
from sluice_client.wire.blocks import KIND, BlockFormat
from sluice_client.wire.layout import RowKind
from sluice_core.spaces.leaves import Leaf

from .. import targets
from .observations import observations


class TransitionExtractor:
    def __init__(
        self, blocks: BlockFormat, leaves: Sequence[Leaf], n_step: int, gamma: float
    ) -> None:
        self._blocks, self._leaves, self._n_step, self._gamma = blocks, leaves, n_step, gamma

    def starts(self, rows: Columns) -> np.ndarray:
        starts = self._blocks.window_starts(rows, self._n_step + 1)
        return starts[rows[KIND][starts + 1] == RowKind.STEP.value]

    def gather(self, rows: Columns, starts: np.ndarray) -> Columns:
        after = starts[:, None] + np.arange(1, self._n_step + 1)
        reward, discount, steps = targets.n_step_returns(
            rewards=rows["reward"][after],
            terminated=rows["terminated"][after],
            is_step=rows[KIND][after] == RowKind.STEP.value,
            gamma=self._gamma,
        )
        batch = {"action": rows["action"][starts + 1], "reward": reward, "discount": discount}
        for prefix, at in (("before", starts), ("after", starts + steps)):
            seen = observations(self._blocks, self._leaves, rows, at)
            batch |= {f"{prefix}/{index}": array for index, array in enumerate(seen)}
        return batch


def observations_in(batch: dict, prefix: str) -> list:
    """The observation "before" or "after", out of a batch."""
    count = sum(name.startswith(f"{prefix}/") for name in batch)
    return [batch[f"{prefix}/{index}"] for index in range(count)]
