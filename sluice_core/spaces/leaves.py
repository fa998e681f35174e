"""Takes a nested Gymnasium observation apart into named arrays, and puts it together again.

An observation is a tree of dicts and tuples. Each array in it is a leaf, which replay stores as one
field of a row.
"""

import dataclasses
import functools
import operator
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from gymnasium import spaces

from sluice_client.errors import ConfigError, DataError
from sluice_client.wire.layout import Field, as_path

_ARRAY_SPACES = (spaces.Box, spaces.Discrete, spaces.MultiBinary, spaces.MultiDiscrete)
_NUMERIC_KINDS = "biuf"  # NumPy's codes for booleans, signed and unsigned integers, and floats.


@dataclasses.dataclass(frozen=True)
class Leaf:
    """One array of an observation.

    Attributes:
        keys: The dict keys and tuple indices that lead to it. Empty if it is the whole observation.
        space: Its Gymnasium space, for one frame.
        field: Its name, dtype and shape in a row, which holds one frame.
        frames: How many successive frames are stacked for the policy.
    """

    keys: tuple[Any, ...]
    space: Any
    field: Field
    frames: int = 1

    @functools.cached_property
    def stacked(self) -> Field:
        """The field as the policy takes it, with a leading axis if several frames are stacked."""
        stack = (self.frames,) if self.frames > 1 else ()
        return Field(self.field.path, self.field.dtype, stack + self.field.shape)

    def extract(self, observation: Any) -> np.ndarray:
        """Returns this leaf's array from an observation of the wrapped environment.

        Raises `DataError` if the array is missing or does not fit `stacked`.
        """
        value = observation
        try:
            for key in self.keys:
                value = value[key]
        except (KeyError, IndexError, TypeError):
            raise DataError(f"{self.field.name} is missing from the observation") from None
        return as_array(self.stacked, value)


def as_array(field: Field, value: Any) -> np.ndarray:
    """Returns `value` as an array that can be cast to the field's dtype, without casting it.

    Raises `DataError` if it has another shape than the field, or values that cannot be cast.
    """
    try:
        array = np.asarray(value)
    except ValueError:  # Its parts differ in length, which the checks below report.
        array = np.asarray(value, dtype=object)
    if array.shape != field.shape:
        raise DataError(f"{field.name} has shape {array.shape}, but its space has {field.shape}")
    # A field that must be finite is checked later. In any other, a cast to integers would hide NaN.
    has_unchecked_floats = array.dtype.kind == "f" and not field.must_be_finite
    hides_nan = has_unchecked_floats and not np.isfinite(array).all()
    if hides_nan or array.dtype.kind not in _NUMERIC_KINDS:
        raise DataError(f"{field.name} holds {array.dtype} values, but its space has {field.dtype}")
    return array


def observation_leaves(space: Any, keys: tuple[Any, ...] = ()) -> Iterator[Leaf]:
    """Yields the leaves of an observation space, depth first.

    Raises `ConfigError` for a space that has no fixed size, such as `Text`.
    """
    path = as_path(("observation", *keys))
    if isinstance(space, spaces.Dict | spaces.Tuple):
        parts = space.spaces.items() if isinstance(space, spaces.Dict) else enumerate(space.spaces)
        for key, part in parts:
            yield from observation_leaves(part, (*keys, key))
    elif isinstance(space, _ARRAY_SPACES):
        dtype: Any = np.dtype(space.dtype).name
        shape = tuple(map(int, space.shape or ()))
        yield Leaf(keys, space, Field(path, dtype, shape))
    else:
        raise ConfigError(
            f"env.id: {'/'.join(map(str, path))} is a {type(space).__name__} space, which has no "
            "fixed size. Wrap the environment so that it is a Box, Discrete or Dict."
        )


def nest(leaves: Sequence[Leaf], values: Sequence[Any], depth: int = 0) -> Any:
    """Arranges one value for each leaf in dicts and tuples, as the observation has them."""
    if len(leaves[0].keys) == depth:
        return values[0]
    parts = {}
    for key in dict.fromkeys(leaf.keys[depth] for leaf in leaves):
        under_key = [i for i, leaf in enumerate(leaves) if leaf.keys[depth] == key]
        parts[key] = nest([leaves[i] for i in under_key], [values[i] for i in under_key], depth + 1)
    is_tuple = list(parts) == list(range(len(parts)))
    return tuple(parts.values()) if is_tuple else parts


def unnest(leaves: Sequence[Leaf], nested: Any) -> list[Any]:
    """Returns each leaf's value from a structure like the observation's. It undoes `nest`."""
    return [functools.reduce(operator.getitem, leaf.keys, nested) for leaf in leaves]


def is_discrete(space: Any) -> bool:
    """Whether `space` is Gymnasium's `Discrete`."""
    return isinstance(space, spaces.Discrete)


def input_dtype(dtype: str | np.dtype) -> str:
    """Returns the dtype in which a network takes an array of `dtype`.

    That is float32, uint8 or int64, because ONNX has few operators for the others.
    """
    dtype = np.dtype(dtype)
    if dtype.kind == "f":
        return "float32"
    return "uint8" if dtype == np.uint8 else "int64"


def as_input(array: np.ndarray) -> np.ndarray:
    """Casts an array to its `input_dtype`, without a copy if it already has it."""
    return array.astype(input_dtype(array.dtype), copy=False)
