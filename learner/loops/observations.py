"""Observations out of replay's rows, as the networks take them."""

from collections.abc import Sequence

import numpy as np

from sluice_client.reading.decoding import Columns
from sluice_client.wire.blocks import BlockFormat
from sluice_core.spaces.leaves import Leaf, as_input


def observations(
    blocks: BlockFormat, leaves: Sequence[Leaf], rows: Columns, at: np.ndarray
) -> list[np.ndarray]:
    """Those of some rows, as the networks take them."""
    frames = blocks.frames(rows, at)
    return [as_input(rows[leaf.field.name].take(frames, 0)) for leaf in leaves]
