"""Checks priorities, and decodes the updates that readers of release 0.1 send.

Those readers give one priority to a whole block (a run of time steps, stored as one item), and send
it to the server's inbox table. Later ones use `priority_exchange.py`.
"""

import numpy as np

from sluice_client.errors import DataError

_PREFIX = b"SLCP\x01\x00"  # The magic bytes, and version 1.
_ENTRY = np.dtype([("key", "<u8"), ("priority", "<f8")])
_LARGEST = 1e30  # Raised to any exponent that the config allows, it still sums to a float64.
MOST_ENTRIES = 1 << 20  # In one update. Decoded, they take about 200 MB.


def is_update(data: bytes) -> bool:
    """Returns whether an item from the inbox is an update of priorities."""
    return data.startswith(_PREFIX)


def check(priorities: np.ndarray) -> None:
    """Raises `DataError` if any priority is negative, NaN or too large."""
    valid = (priorities >= 0) & (priorities <= _LARGEST)
    if np.count_nonzero(valid) < valid.size:
        raise DataError(
            f"a priority must be a number from 0 to {_LARGEST:g}, but one is "
            f"{priorities[~valid][0]}, so none of this update was applied"
        )


def decode(data: bytes) -> dict[int, float]:
    """Returns an update's priorities by unsigned key. Raises `DataError` if any part is bad."""
    if (len(data) - len(_PREFIX)) % _ENTRY.itemsize:
        raise DataError("it is an update of priorities that was cut short")
    entries = np.frombuffer(data, _ENTRY, offset=len(_PREFIX))
    if len(entries) > MOST_ENTRIES:
        raise DataError(f"it updates {len(entries)} priorities, and the limit is {MOST_ENTRIES}")
    check(entries["priority"])
    return dict(entries.tolist())


def check_given(priorities: np.ndarray) -> None:
    """Does as `check` does for a writer's priorities, among which NaN stands for none."""
    check(priorities[~np.isnan(priorities)])
