"""New priorities for blocks, as they travel through the inbox. They are never journaled."""

import numpy as np

from sluice_client.errors import DataError

_PREFIX = b"SLCP\x01\x00"  # With the version.
_ENTRY = np.dtype([("key", "<u8"), ("priority", "<f8")])
_LARGEST = 1e30  # Raised to any exponent that the config allows, it still sums to a float64.


def is_update(data: bytes) -> bool:
    return data.startswith(_PREFIX)


def check(priorities: np.ndarray) -> None:
    if not (valid := (priorities >= 0) & (priorities <= _LARGEST)).all():
        raise DataError(
            f"a priority must be a number from 0 to {_LARGEST:g}, but one is "
            f"{priorities[~valid][0]}, so none of this update was applied"
        )


def encode(keys: np.ndarray, priorities: np.ndarray) -> bytes:
    entries = np.empty(len(keys), _ENTRY)
    entries["key"], entries["priority"] = keys.astype(np.uint64), priorities
    return _PREFIX + entries.tobytes()


def decode(data: bytes) -> dict[int, float]:
    if (len(data) - len(_PREFIX)) % _ENTRY.itemsize:
        raise DataError("it is an update of priorities that was cut short")
    entries = np.frombuffer(data, _ENTRY, offset=len(_PREFIX))
    check(entries["priority"])
    return dict(entries.tolist())
