"""Turns the nests that a user gives a writer into a row's arrays, and checks that they are alike.

A nest is an array or a number, or a dict, list or tuple of nests. A row is one time step of one
environment.
"""

import operator
from typing import Any

import numpy as np

from sluice_client.errors import DataError
from sluice_client.nests.arrays import CONVERSION_ERRORS, as_numbers, cast, leaf_name
from sluice_client.nests.structure import Structure, flatten
from sluice_client.wire.layout import DATA, Field, Layout
from sluice_client.wire.nest import Path

_shape_and_dtype = operator.attrgetter("shape", "dtype")
_NEW_LAYOUT_FIX = "To give a buffer another layout, clear() it and then restart the server."


class RowSpec:
    """The paths, dtypes and shapes of a writer's rows. Any thread may use it.

    Args:
        first: The first nest that the writer is given.
        last: The episode ends that came with it.
        envs: The size of the axis for environments that every array has, or None without one.
        has_time_axis: Whether the arrays of `first` have an axis for time before that.
        stored: The layout of the rows that the buffer has, if any. Their dtypes are then used.

    Attributes:
        layout: The layout of the rows.

    Raises:
        DataError: `first` cannot be stored, or does not have the fields and shapes of `stored`.
    """

    def __init__(
        self, first: Any, last: Any, envs: int | None, *, has_time_axis: bool, stored: Layout | None
    ) -> None:
        if has_time_axis:
            _refuse_list_of_rows(first)
        self._structure = Structure(first)
        self._envs_shape = () if envs is None else (envs,)
        if not self._structure.paths:
            raise DataError("The row has no array or number in it, so there is nothing to store.")
        values = self._structure.leaves(first)
        leaves = [
            self._describe(path, value, has_time_axis=has_time_axis)
            for path, value in zip(self._structure.paths, values, strict=True)
        ]
        self.layout = Layout.of_nest(self._structure.node, leaves)
        self.layout.check_names()
        if stored is not None:
            self.layout = _with_dtypes_of(stored, self.layout)
        self._shapes_and_dtypes = [
            ((*self._envs_shape, *field.shape), np.dtype(field.dtype))
            for field in self.layout.fields[:-1]
        ]
        self._none_is_last = np.zeros(self._envs_shape, bool)
        check = self.flatten_many if has_time_axis else self.flatten
        check(first, last)

    def flatten(self, row: Any, last: Any) -> list[np.ndarray]:
        """Returns an array for each field of the layout. They may share memory with the input.

        A dtype that differs within its kind, such as float64 for float32, is converted if the
        layout's can hold the values. Any other difference raises `DataError`.
        """
        values = self._structure.leaves(row)
        try:
            # This runs for every step, and `map` keeps its loops out of Python.
            arrays = list(map(np.asarray, values))
            is_alike = list(map(_shape_and_dtype, arrays)) == self._shapes_and_dtypes
        except CONVERSION_ERRORS:
            is_alike = False
        if not is_alike:
            arrays = self._convert(row, values, time_shape=())
        arrays.append(self._none_is_last if last is False else self._last_of_one_call(last))
        return arrays

    def flatten_many(self, rows: Any, last: Any) -> list[np.ndarray]:
        """Does as `flatten` does, for arrays with a first axis for time. `last` may be None."""
        values = self._structure.leaves(rows)
        first_path = self._structure.paths[0]
        time_shape = np.shape(values[0])[:1]
        if not time_shape:
            raise _no_time_axis(first_path)
        arrays = self._convert(rows, values, time_shape)
        shape = (*time_shape, *self._envs_shape)
        return [*arrays, np.zeros(shape, bool) if last is None else _flags(last, shape)]

    def _describe(self, path: Path, value: Any, *, has_time_axis: bool) -> Field:
        array = as_numbers(path, value)
        if has_time_axis and not array.ndim:
            raise _no_time_axis(path)
        shape = array.shape[1:] if has_time_axis else array.shape
        env_axes = len(self._envs_shape)
        if shape[:env_axes] != self._envs_shape:
            place = "second axis, after time," if has_time_axis else "first axis"
            raise DataError(
                f"{leaf_name(path)} has shape {array.shape}, but with envs={self._envs_shape[0]} "
                f"its {place} must have that size.{_hint_for_lists(path)}"
            )
        dtype_name: Any = array.dtype.name  # `Field` declares a literal type for it.
        return Field(path, dtype_name, shape[env_axes:])

    def _convert(
        self, nest: Any, values: list[Any], time_shape: tuple[int, ...]
    ) -> list[np.ndarray]:
        """Converts the leaves one by one, so that an error can name the one that failed."""
        leaves = zip(self._structure.paths, values, self._shapes_and_dtypes, strict=True)
        try:
            return [
                _converted(path, value, (*time_shape, *shape), dtype)
                for path, value, (shape, dtype) in leaves
            ]
        except DataError:
            self._structure.leaves_by_path(nest)  # New fields are the better explanation.
            raise

    def _last_of_one_call(self, last: Any) -> np.ndarray:
        if last is True or last is None:
            return np.full(self._envs_shape, bool(last))
        return _flags(last, self._envs_shape)


def _converted(path: Path, value: Any, shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    is_array = isinstance(value, np.ndarray) and value.dtype == dtype
    array = np.asarray(value) if is_array else as_numbers(path, value)
    if array.shape != shape:
        raise DataError(
            f"{leaf_name(path)} has shape {array.shape}, but it must have {shape}, to match the "
            "first row and the other fields."
        )
    try:
        return cast(path, array, dtype, noun="row")
    except DataError as error:
        raise DataError(f"{error} {_NEW_LAYOUT_FIX}") from None


def _flags(last: Any, shape: tuple[int, ...]) -> np.ndarray:
    """Returns the argument `last` as booleans. It may also be given as zeros and ones."""
    is_ready = isinstance(last, np.ndarray | np.bool_) and last.dtype == bool
    array = np.asarray(last) if is_ready else as_numbers(("last",), last)
    if array.shape != shape:
        raise DataError(
            f"last has shape {array.shape}, but it must have {shape}: one for each row."
        )
    if array.dtype == bool:
        return array
    flags = array.astype(bool)
    if (flags != array).any():
        raise DataError(f"last must be true or false, but it has {array[flags != array][0]}.")
    return flags


def _with_dtypes_of(stored: Layout, given: Layout) -> Layout:
    """Returns `given` in the dtypes of `stored`. Raises `DataError` for any other difference."""
    if stored.alignment != "nest":
        raise DataError(
            f"The buffer holds {stored.alignment} rows, which a Writer does not write. "
            f"Write to another buffer. {_NEW_LAYOUT_FIX}"
        )
    stored_fields = {field.name: field for field in stored.fields}
    fields = []
    for field in given.fields:
        stored_field = stored_fields.get(field.name, field)
        # A field of another shape keeps its own dtype, so that the error describes it as it is.
        dtype = stored_field.dtype if stored_field.shape == field.shape else field.dtype
        fields.append(Field(field.path, dtype, field.shape))
    layout = Layout("nest", tuple(fields), given.nest)
    difference = layout.difference(stored, "in the buffer")
    if difference is not None:
        raise DataError(
            f"This row does not fit the buffer: {difference.removeprefix(f'{DATA}/')}. "
            f"Write rows like its first one, or use another buffer. {_NEW_LAYOUT_FIX}"
        )
    return layout


def _refuse_list_of_rows(rows: Any) -> None:
    """Raises `DataError` if `extend` was given a list of rows.

    Such a list is a nest too, and the first axis of its arrays would be taken for time.
    """
    if not isinstance(rows, list) or not rows:
        return
    first_node, _ = flatten(rows[0])
    if first_node.children and all(flatten(row)[0] == first_node for row in rows):
        raise DataError(
            "extend takes one nest whose arrays have a first axis for time, and not a list of "
            "rows. Give each row to add, or stack them. If this is one nest, make it a tuple."
        )


def _no_time_axis(path: Path) -> DataError:
    return DataError(
        f"{leaf_name(path)} is a single number, but extend takes arrays with a first axis for "
        f"time.{_hint_for_lists(path)}"
    )


def _hint_for_lists(path: Path) -> str:
    if path and isinstance(path[-1], int):
        return " A list is a part of the nest and not an array, so give it to np.asarray first."
    return ""
