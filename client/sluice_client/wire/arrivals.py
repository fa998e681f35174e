"""Stores with a block the place of each of its rows in the order in which the buffer got them.

A row is one time step of one environment, and a block is a run of rows. A buffer numbers the rows
of all its writers from 0, anew at each start of the server. A block that can be sampled has these
*arrival numbers* in the last tensor of its chunk. Its item leaves that tensor out, so Reverb's own
client does not see it. The tensor holds each number less the one before, which compresses well.
"""

import numpy as np

from .layout import Field

FIELD = Field(("row", "arrival"), "int64")
DTYPE = np.dtype(FIELD.dtype)


def to_differences(arrivals: np.ndarray) -> np.ndarray:
    """Returns the tensor for the arrival numbers of one block's rows."""
    differences = arrivals.astype(DTYPE)
    differences[1:] -= arrivals[:-1]
    return differences


def from_differences(differences: np.ndarray) -> np.ndarray:
    """Undoes `to_differences` along the last axis."""
    return differences.cumsum(axis=-1)
