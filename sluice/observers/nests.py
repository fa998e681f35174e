"""Flattens the nests of arrays that TF-Agents gives an observer, and checks that they are alike."""

import operator
from typing import Any, NamedTuple

import numpy as np

from sluice_client.errors import DataError
from sluice_client.nests.arrays import cast
from sluice_client.wire import chunks
from sluice_client.wire.layout import FIRST, LAST, MID, as_path, path_name
from sluice_client.wire.nest import Path

from .structure import Structure

_shape_and_dtype = operator.attrgetter("shape", "dtype")
_STEP_TYPES = frozenset((FIRST, MID, LAST))


class LeafSpec(NamedTuple):
    """One array of a nest."""

    path: Path  # The keys that lead to it, such as ("observation", "camera").
    dtype: np.dtype  # `object` for text.
    shape: tuple[int, ...]
    row_shape: tuple[int, ...]  # The shape without the batch dimension.


class NestSpec:
    """The paths, dtypes and shapes of an observer's first step, which every later one must have.

    The step is of a batch of environments if its `step_type` is a vector.

    Attributes:
        leaves: The nest's arrays, in the order in which `flatten` returns them.
        is_batched: Whether every array has a first dimension for the environments.
        envs: The number of environments, which is 1 without a batch.

    Raises:
        DataError: Reverb cannot store a field, or the fields do not make one step of one batch.
    """

    def __init__(self, first: Any) -> None:
        step_type = _as_array(("step_type",), getattr(first, "step_type", 0))
        if step_type.ndim > 1:
            raise DataError(f"step_type has shape {step_type.shape}. Give one step at a time.")
        self.is_batched = step_type.ndim == 1
        self.envs = step_type.size
        self._structure = Structure(first)
        paths = map(as_path, self._structure.paths)
        self.leaves = list(map(self._describe, paths, self._structure.leaves(first)))
        self._shapes_and_dtypes = [_shape_and_dtype(leaf) for leaf in self.leaves]
        self._has_text = any(leaf.dtype == object for leaf in self.leaves)

    def flatten(self, nest: Any) -> list[np.ndarray]:
        """Returns the nest's arrays, which may share memory with it.

        A dtype that has changed within its kind, such as float64 for float32, is converted if the
        first step's dtype can hold the values. Any other difference raises `DataError`.
        """
        values = self._structure.leaves(nest)
        try:
            # This runs for every step, and `map` keeps its loops out of Python.
            arrays = list(map(np.asarray, values))
            is_alike = list(map(_shape_and_dtype, arrays)) == self._shapes_and_dtypes
            if is_alike and not self._has_text:
                return arrays
        except (TypeError, ValueError):
            pass  # Converting the fields one by one names the one that failed.
        try:
            return list(map(_convert, self.leaves, values))
        except DataError:
            self._structure.leaves_by_path(nest)  # New fields are the better explanation.
            raise

    def _describe(self, path: Path, value: Any) -> LeafSpec:
        array = _as_array(path, value)
        if self.is_batched and array.shape[:1] != (self.envs,):
            raise DataError(
                f"{path_name(path)} has shape {array.shape}, but step_type says that there are "
                f"{self.envs} environments. Every field needs the batch dimension."
            )
        is_storable = _is_text(array) if array.dtype == object else chunks.is_storable(array.dtype)
        if not is_storable:
            raise DataError(f"{path_name(path)} holds {array.dtype}, which Reverb cannot store.")
        row_shape = array.shape[1:] if self.is_batched else array.shape
        return LeafSpec(path, array.dtype, array.shape, row_shape)


def checked_step_types(step_types: np.ndarray) -> list[int]:
    """Returns each environment's step type. Raises `DataError` if one is not TF-Agents'."""
    values = step_types.ravel().tolist()
    if not _STEP_TYPES.issuperset(values):
        unknown = next(value for value in values if value not in _STEP_TYPES)
        raise DataError(
            f"step_type is {unknown!r}, but it must be {FIRST} (FIRST), {MID} (MID) "
            f"or {LAST} (LAST)."
        )
    return values


def _as_array(path: Path, value: Any) -> np.ndarray:
    try:
        array = np.asarray(value)
    except (TypeError, ValueError) as error:
        raise DataError(f"{path_name(path)} cannot be made an array: {error}") from None
    if array.dtype.kind in "SU":  # NumPy's own strings have a fixed length, and drop final NULs.
        return np.array(value if isinstance(value, str | bytes) else array, dtype=object)
    return array


def _is_text(array: np.ndarray) -> bool:
    """Whether every element is bytes, or a string that UTF-8 can encode."""
    try:
        return all(isinstance(_encoded(value), bytes) for value in array.flat)
    except UnicodeEncodeError:
        return False


def _encoded(value: Any) -> Any:
    return value.encode() if isinstance(value, str) else value


def _convert(leaf: LeafSpec, value: Any) -> np.ndarray:
    """Returns a value in the first step's dtype, or raises an error that names its field."""
    array = _as_array(leaf.path, value)
    if array.shape != leaf.shape:
        raise DataError(
            f"{path_name(leaf.path)} has shape {array.shape}, but the first step had {leaf.shape}."
        )
    if leaf.dtype == object:
        if not _is_text(array):
            raise DataError(f"{path_name(leaf.path)} must be text, as in the first step.")
        return array
    return cast(leaf.path, array, leaf.dtype, noun="step")
