"""Checks that the keys which a user gives back with new priorities are still whole.

A key names a step in a buffer, and is a huge int64. A cast to int32 or to a float drops some of its
bits, and the server would take what is left for the key of another step, or of an evicted one.
"""

from typing import Any

import numpy as np

from sluice_client.errors import DataError

# One whole key in 512 survives a cast to float64, so four in a row are no accident.
_KEYS_THAT_SHOW_ROUNDING = 4
_WHOLE_DTYPES = (np.dtype(np.int64), np.dtype(np.uint64), np.dtype(object))
_FIX = (
    "Keys need all 64 bits, so give them back as the int64 that they came as. JAX casts arrays "
    "to 32 bits: take the keys out of the batch before it goes there, and keep them in NumPy."
)


def whole_keys(keys: Any) -> np.ndarray:
    """Returns `keys` as int64. Raises `DataError` if they are, or once were, of a lossy dtype."""
    given = np.asarray(keys)
    if not given.size:
        return given.astype(np.int64)
    if given.dtype not in _WHOLE_DTYPES:
        raise DataError(f"The keys are {given.dtype}, so they name no step. {_FIX}")
    whole = given.astype(np.int64, copy=False)
    if whole.max() < 2**32 and whole.min() >= -(2**31):
        raise DataError(f"The keys all fit in 32 bits, so they name no step. {_FIX}")
    if _were_floats(whole):
        raise DataError(f"The keys have been rounded to floats, so they name no step. {_FIX}")
    return whole


def _were_floats(keys: np.ndarray) -> bool:
    if np.count_nonzero(keys & 1):  # So large a float is never odd.
        return False
    with np.errstate(invalid="ignore"):  # The very largest keys round up to beyond int64.
        rounded = keys.astype(np.float64).astype(np.int64)
    return bool((rounded == keys).all()) and len(np.unique(keys)) >= _KEYS_THAT_SHOW_ROUNDING
