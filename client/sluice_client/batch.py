"""The public `Batch`, which is what a `Reader` gives out."""

from typing import Any, NamedTuple


class Batch(NamedTuple):
    """Sequences of rows from a buffer. Its arrays are the caller's to keep and to change.

    The time axis has a sequence's burn-in first. A reader of single rows gives no array a time
    axis. The arrays are NumPy's, unless an adapter has moved the batch to a framework.

    Attributes:
        data: The nest that the writer gave, each of its arrays as [batch, time, ...].
        key: For each sequence, the int64 that `Reader.update_priorities` knows it by.
        weight: For each sequence, the float32 importance weight that undoes its priority in full.
            It is 1 if the buffer is not prioritized.
        mask: As [batch, time], true for a real row, and false for the zeros that pad a sequence.
        last: As [batch, time], true for the last row of an episode.
        age: For each sequence, as int64, how many rows the buffer had been given after its first
            row behind the burn-in, at the time when the reader fetched it. It is -1 if the buffer
            is a queue or is read once.
    """

    data: Any
    key: Any
    weight: Any
    mask: Any
    last: Any
    age: Any
