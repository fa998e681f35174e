"""Carries bfloat16, which NumPy itself lacks, as the 16 bits of each value.

JAX has it from the package ml_dtypes, and gets it back as such. PyTorch has a type of its own, and
`torch.from_numpy` takes no other, so its tensors come back as float32, which holds each exactly.
"""

import sys
from typing import Any

import numpy as np

from sluice_client.errors import DataError

OF_ML_DTYPES = "bfloat16"
OF_TORCH = "torch.bfloat16"
NAMES = (OF_ML_DTYPES, OF_TORCH)


def name_of(value: Any) -> str | None:
    """Returns one of `NAMES` if the value is an array of bfloat16, and otherwise None."""
    dtype = getattr(value, "dtype", None)
    if isinstance(dtype, np.dtype):
        return OF_ML_DTYPES if dtype.type.__name__ == OF_ML_DTYPES else None
    return OF_TORCH if str(dtype) == OF_TORCH else None


def to_bits(value: Any) -> Any:
    """Returns an array of bfloat16 as an array or a tensor of int16 with the same bits."""
    if name_of(value) == OF_TORCH:
        return value.detach().view(sys.modules["torch"].int16)
    return np.asarray(value).view(np.int16)


def from_bits(bits: np.ndarray, name: str) -> np.ndarray:
    """Returns the values whose bits are in an array of int16, given which of `NAMES` they had.

    Raises `DataError` if that takes ml_dtypes, and it is not installed.
    """
    if name == OF_TORCH:
        widened = bits.view(np.uint16).astype(np.uint32)
        widened <<= 16  # A bfloat16 is the upper half of a float32.
        return widened.view(np.float32)
    try:
        import ml_dtypes
    except ImportError:
        raise DataError(
            "they hold bfloat16, which NumPy lacks. Run `pip install ml_dtypes`, "
            "or publish them as float32"
        ) from None
    return bits.view(ml_dtypes.bfloat16)
