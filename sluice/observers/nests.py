"""The nests that TF-Agents gives an observer, as flat arrays that keep their form."""

import operator
from typing import Any

import numpy as np
import tree

from sluice_client.errors import DataError
from sluice_client.wire import chunks
from sluice_client.wire.layout import as_path, path_name

_FORM = operator.attrgetter("shape", "dtype")


def _as_array(value: Any) -> np.ndarray:
    array = np.asarray(value)
    return array.astype(object) if array.dtype.kind in "SU" else array


class NestForm:
    """The paths, dtypes and shapes of the first nest, which every later one must have."""

    def __init__(self, first: Any) -> None:
        leaves = [(path, _as_array(value)) for path, value in tree.flatten_with_path(first)]
        self.paths = [as_path(path) for path, _ in leaves]
        self.dtypes = [array.dtype for _, array in leaves]
        self._forms = [_FORM(array) for _, array in leaves]
        step_type = np.asarray(getattr(first, "step_type", 0))
        if step_type.ndim > 1:
            raise DataError(f"step_type has shape {step_type.shape}. Give one step at a time.")
        self.batched = step_type.ndim == 1
        self.envs = step_type.size
        self.row_shapes = [shape[self.batched :] for shape, _ in self._forms]
        for path, array in leaves:
            text = array.dtype != object or all(isinstance(x, str | bytes) for x in array.flat)
            if not text or not chunks.is_storable(array.dtype):
                raise DataError(
                    f"{path_name(path)} holds {array.dtype}, which Reverb cannot store."
                )
            if self.batched and array.shape[:1] != step_type.shape:
                raise DataError(
                    f"{path_name(path)} has shape {array.shape}, but step_type says that there are "
                    f"{self.envs} environments. Every field needs the batch dimension."
                )

    def flatten(self, nest: Any) -> list[np.ndarray]:
        """Arrays that may share memory with the nest."""
        arrays = list(map(np.asarray, tree.flatten(nest)))
        if list(map(_FORM, arrays)) != self._forms:
            return self._conform(nest, arrays)
        return arrays

    def _conform(self, nest: Any, arrays: list[np.ndarray]) -> list[np.ndarray]:
        if len(arrays) != len(self.paths):
            now = {path_name(path) for path, _ in tree.flatten_with_path(nest)}
            changed = ", ".join(sorted(now ^ set(map(path_name, self.paths))))
            raise DataError(f"This step does not have the fields of the first: {changed}.")
        for path, array, (shape, dtype) in zip(self.paths, arrays, self._forms, strict=True):
            if array.shape != shape:
                raise DataError(
                    f"{path_name(path)} has shape {array.shape}, but the first step had {shape}."
                )
            if not np.can_cast(array.dtype, dtype, "same_kind"):
                raise DataError(
                    f"{path_name(path)} holds {array.dtype}, but the first step had {dtype}."
                )
        return [array.astype(dtype) for array, dtype in zip(arrays, self.dtypes, strict=True)]
