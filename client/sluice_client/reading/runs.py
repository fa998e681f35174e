"""Copies runs of successive rows out of a column, with one move of memory for each run."""

import numpy as np

# `np.take` moves each row on its own. For shorter runs than this, that is the faster way.
LEAST_LONG_RUN = 8


def take_runs(column: np.ndarray, starts: np.ndarray, length: int) -> np.ndarray:
    """Returns `column[start : start + length]` for each start, as [starts, length, ...].

    Every run must lie inside the column.
    """
    if not column.size:
        return np.empty((len(starts), length, *column.shape[1:]), column.dtype)
    row_bytes = column.nbytes // len(column)
    # Each element of this view is the bytes of one whole run, so neighbours overlap.
    runs: np.ndarray = np.ndarray(
        shape=(len(column) - length + 1,),
        dtype=f"V{length * row_bytes}",
        buffer=column.ravel().view(np.uint8),
        strides=(row_bytes,),
    )
    return runs[starts].view(column.dtype).reshape(len(starts), length, *column.shape[1:])
