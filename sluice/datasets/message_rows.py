"""The rows of a dataset that are sent to a server as one message."""

from typing import NamedTuple

import numpy as np

from sluice_client.wire.blocks import KIND
from sluice_client.wire.layout import RowKind

# Saved replay knows a dataset by a hash of its messages. With other limits, a dataset that it
# has had would be taken for a new one.
_MOST_BYTES = 2 << 20
_MOST_ROWS = 16_384


class MessageRows(NamedTuple):
    """Successive rows (time steps) of one stream, which is all that one environment wrote."""

    stream: int  # The streams of a dataset come one after another, and are numbered from 0.
    first_row: int  # The number of the first of these rows in its stream.
    rows: np.ndarray  # A structured array, with each row's kind and then its fields.

    @property
    def steps(self) -> int:
        """How many of the rows are steps, and not resets."""
        return np.count_nonzero(self.rows[KIND] == RowKind.STEP.value)


def most_rows(dtype: np.dtype) -> int:
    """Returns how many rows of this structured dtype a full message has."""
    return max(min(_MOST_BYTES // dtype.itemsize, _MOST_ROWS), 1)
