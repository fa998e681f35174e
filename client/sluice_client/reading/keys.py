"""Checks that the keys which a user gives back with new priorities are still whole.

A key names a step in a buffer, and is a huge int64. A cast to int32 or to a float drops some of its
bits, and the server would take what is left for the key of another step, or of an evicted one.
"""

from typing import Any

import numpy as np

from sluice_client.errors import DataError

# One whole key in 512 survives a cast to float64, so four in a row are no accident.
_KEYS_THAT_SHOW_ROUNDING = 4
_FIX = (
    "Keys need all 64 bits, so give them back as the int64 that they came as. JAX casts arrays "
    "to 32 bits: take the keys out of the batch before it goes there, and keep them in NumPy."
)


def whole_keys(keys: Any) -> np.ndarray:
    """Returns `keys` as int64. Raises `DataError` if they are, or once were, of a lossy dtype."""
    given = np.asarray(keys)
    if not given.size:
        return given.astype(np.int64)
    if given.dtype.name not in ("int64", "uint64", "object"):
        raise DataError(f"The keys are {given.dtype}, so they name no step. {_FIX}")
    whole = given.astype(np.int64)
    if whole.min() >= -(2**31) and whole.max() < 2**32:
        raise DataError(f"The keys all fit in 32 bits, so they name no step. {_FIX}")
    if _were_floats(whole):
        raise DataError(f"The keys have been rounded to floats, so they name no step. {_FIX}")
    return whole


def _were_floats(keys: np.ndarray) -> bool:
    with np.errstate(invalid="ignore"):  # The very largest keys round up to beyond int64.
        rounded = keys.astype(np.float64).astype(np.int64)
    return bool((rounded == keys).all()) and len(np.unique(keys)) >= _KEYS_THAT_SHOW_ROUNDING
