"""Takes observations out of replay's rows, in the form that the networks take.

That form is a list with one entry for each leaf, which is one array of a nested observation.
"""

from collections.abc import Sequence

import numpy as np

from sluice_client.reading.decoding import Columns
from sluice_client.wire.blocks import BlockFormat
from sluice_core.spaces.leaves import Leaf, as_input


def observations(
    block_format: BlockFormat, leaves: Sequence[Leaf], rows: Columns, at: np.ndarray
) -> list[np.ndarray]:
    """Returns the observations of the rows with the indices `at`: one array for each leaf.

    A row stores one frame. With `env.frame_stack`, the stack is rebuilt from the rows before it.
    """
    frames = block_format.frames(rows, at)
    return [as_input(rows[leaf.field.name].take(frames, 0)) for leaf in leaves]
