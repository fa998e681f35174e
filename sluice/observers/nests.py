"""Flattens the nests of arrays that TF-Agents gives an observer, and checks that they are alike."""

import operator
from typing import Any, NamedTuple

import numpy as np
import tree

from sluice_client.errors import DataError
from sluice_client.wire import chunks
from sluice_client.wire.layout import Path, as_path, path_name

_shape_and_dtype = operator.attrgetter("shape", "dtype")


class LeafSpec(NamedTuple):
    """One array of a nest."""

    path: Path  # The keys that lead to it, such as ("observation", "camera").
    dtype: np.dtype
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
        step_type = np.asarray(getattr(first, "step_type", 0))
        if step_type.ndim > 1:
            raise DataError(f"step_type has shape {step_type.shape}. Give one step at a time.")
        self.is_batched = step_type.ndim == 1
        self.envs = step_type.size
        self.leaves = [
            self._describe(as_path(keys), value) for keys, value in tree.flatten_with_path(first)
        ]
        self._shapes_and_dtypes = [_shape_and_dtype(leaf) for leaf in self.leaves]

    def flatten(self, nest: Any) -> list[np.ndarray]:
        """Returns the nest's arrays, which may share memory with it.

        A dtype that has changed within its kind, such as float64 for float32, is converted. Any
        other difference from the first step raises `DataError`.
        """
        # This runs for every step, and `map` keeps its loops out of Python.
        arrays = list(map(np.asarray, tree.flatten(nest)))
        if list(map(_shape_and_dtype, arrays)) != self._shapes_and_dtypes:
            return self._convert(nest, arrays)
        return arrays

    def _describe(self, path: Path, value: Any) -> LeafSpec:
        array = np.asarray(value)
        if array.dtype.kind in "SU":  # Strings, whose length may change from step to step.
            array = array.astype(object)
        if not _is_storable(array):
            raise DataError(f"{path_name(path)} holds {array.dtype}, which Reverb cannot store.")
        if self.is_batched and array.shape[:1] != (self.envs,):
            raise DataError(
                f"{path_name(path)} has shape {array.shape}, but step_type says that there are "
                f"{self.envs} environments. Every field needs the batch dimension."
            )
        row_shape = array.shape[1:] if self.is_batched else array.shape
        return LeafSpec(path, array.dtype, array.shape, row_shape)

    def _convert(self, nest: Any, arrays: list[np.ndarray]) -> list[np.ndarray]:
        """Returns the arrays in the first step's dtypes, or raises an error that names a field."""
        if len(arrays) != len(self.leaves):
            first_names = {path_name(leaf.path) for leaf in self.leaves}
            names = {path_name(keys) for keys, _ in tree.flatten_with_path(nest)}
            changed = ", ".join(sorted(names ^ first_names))
            raise DataError(f"This step does not have the fields of the first: {changed}.")
        converted = []
        for leaf, array in zip(self.leaves, arrays, strict=True):
            if array.shape != leaf.shape:
                raise DataError(
                    f"{path_name(leaf.path)} has shape {array.shape}, "
                    f"but the first step had {leaf.shape}."
                )
            if not np.can_cast(array.dtype, leaf.dtype, "same_kind"):
                raise DataError(
                    f"{path_name(leaf.path)} holds {array.dtype}, "
                    f"but the first step had {leaf.dtype}."
                )
            converted.append(array.astype(leaf.dtype))
        return converted


def _is_storable(array: np.ndarray) -> bool:
    if array.dtype == object:
        return all(isinstance(value, str | bytes) for value in array.flat)
    return chunks.is_storable(array.dtype)
