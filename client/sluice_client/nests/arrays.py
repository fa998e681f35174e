"""Makes NumPy arrays of the leaves of a nest, whatever framework they come from."""

import functools
import typing
from typing import Any

import numpy as np

from sluice_client.errors import DataError
from sluice_client.wire.layout import Field, path_name
from sluice_client.wire.nest import Path

# What NumPy, PyTorch and JAX raise for a value that cannot be made a NumPy array as it is.
CONVERSION_ERRORS = (TypeError, ValueError, RuntimeError)

FIELD_DTYPES = typing.get_args(typing.get_type_hints(Field)["dtype"])


def leaf_name(path: Path) -> str:
    """Returns what an error calls the leaf at `path`, which is empty if the nest is one array."""
    return path_name(path) or "The array"


def as_numbers(path: Path, value: Any) -> np.ndarray:
    """Returns a number, or an array of NumPy, PyTorch or JAX, as a NumPy array on the host.

    The result may share memory with the value. Raises `DataError`, which names `path`, unless its
    dtype is bool, an integer, or a float of 16, 32 or 64 bits.
    """
    try:
        if hasattr(value, "detach"):  # PyTorch wants to be told to drop gradients and devices.
            value = value.detach().cpu()
        array = np.asarray(value)
    except CONVERSION_ERRORS as error:
        raise DataError(
            f"{leaf_name(path)} cannot be made a NumPy array ({error}). Give it as a dense array "
            "of a dtype that NumPy has, such as float32."
        ) from None
    if not _is_field_dtype(array.dtype):
        held = type(value).__name__ if array.dtype == object and not array.ndim else array.dtype
        raise DataError(
            f"{leaf_name(path)} holds {held}, but Sluice stores only booleans, integers and "
            "floats of up to 64 bits. Convert it, or leave it out."
        )
    return array if array.dtype.isnative else array.astype(array.dtype.name)


@functools.lru_cache
def _is_field_dtype(dtype: np.dtype) -> bool:
    """Whether a field can have this dtype. It is cached, since `dtype.name` is slow."""
    return dtype.name in FIELD_DTYPES


def cast(path: Path, array: np.ndarray, dtype: np.dtype, *, noun: str) -> np.ndarray:
    """Returns an array in the dtype that its field had in the first `noun`, such as "row".

    Floats may be rounded to fewer bits. Raises `DataError` for any other change to a value.
    """
    if array.dtype == dtype:
        return array
    are_integers = array.dtype.kind in "iu" and dtype.kind in "iu"
    if not (are_integers or np.can_cast(array.dtype, dtype, "same_kind")):
        raise DataError(
            f"{leaf_name(path)} holds {array.dtype}, but the first {noun} had {dtype}. "
            f"Give it one kind of dtype from the first {noun} on, such as 0.0 for a float."
        )
    with np.errstate(all="ignore"):
        converted = array.astype(dtype)
    lost = _first_lost_value(array, converted)
    if lost is not None:
        raise DataError(
            f"{leaf_name(path)} is {lost}, which does not fit the {dtype} that the "
            f"first {noun} had. Give it a wider dtype from the first {noun} on."
        )
    return converted


def _first_lost_value(given: np.ndarray, converted: np.ndarray) -> Any:
    """Returns an integer that the conversion changed, or a float that it made infinite, if any."""
    if converted.dtype.kind in "iu":
        is_lost = given != converted
    elif given.dtype.kind in "biu":
        # Python compares integers with floats exactly, where NumPy would round both.
        is_lost = given.astype(object) != converted.astype(object)
    elif np.isfinite(converted).all():
        return None
    else:
        is_lost = np.isfinite(given) & ~np.isfinite(converted)
    return given[is_lost][0] if np.any(is_lost) else None
