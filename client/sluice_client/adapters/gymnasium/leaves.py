"""Takes the values of a nested Gymnasium space apart into named arrays.

Such a value is a tree of dicts and tuples. Each array in it is a leaf, which replay stores as one
field of a row.
"""

import dataclasses
import functools
from collections.abc import Iterator
from typing import Any

import numpy as np
from gymnasium import spaces

from sluice_client.errors import ConfigError, DataError
from sluice_client.wire.layout import Field
from sluice_client.wire.nest import Path

from .keys import stored_keys

_ARRAY_SPACES = (spaces.Box, spaces.Discrete, spaces.MultiBinary, spaces.MultiDiscrete)
_NUMERIC_KINDS = "biuf"  # NumPy's codes for booleans, signed and unsigned integers, and floats.


@dataclasses.dataclass(frozen=True)
class Leaf:
    """One array of an observation or of an action.

    Attributes:
        keys: The dict keys and tuple indices that lead to it. Empty if it is the whole value.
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

    def extract(self, whole: Any) -> np.ndarray:
        """Returns this leaf's array from a whole observation or action.

        Raises `DataError` if the array is missing or does not fit `stacked`.
        """
        value = whole
        try:
            for key in self.keys:
                value = value[key]
        except (KeyError, IndexError, TypeError):
            raise DataError(f"{self.field.name} is missing from the {self.field.path[0]}") from None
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
    if hides_nan and field.dtype.startswith("float"):
        raise DataError(f"{field.name} is not finite")
    if hides_nan or array.dtype.kind not in _NUMERIC_KINDS:
        raise DataError(f"{field.name} holds {array.dtype} values, but its space has {field.dtype}")
    return array


def leaves_of(space: Any, path: Path, keys: tuple[Any, ...] = ()) -> Iterator[Leaf]:
    """Yields the leaves of a space, depth first. Their fields' paths begin with `path`.

    Raises `ConfigError` for a space that has no fixed size, such as `Text`.
    """
    if isinstance(space, spaces.Dict | spaces.Tuple):
        pairs = space.spaces.items() if isinstance(space, spaces.Dict) else enumerate(space.spaces)
        parts: dict[Any, Any] = dict(pairs)
        for key, stored_key in stored_keys(parts).items():
            yield from leaves_of(parts[key], (*path, stored_key), (*keys, key))
    elif isinstance(space, _ARRAY_SPACES):
        dtype: Any = np.dtype(space.dtype).name
        shape = tuple(map(int, space.shape or ()))
        yield Leaf(keys, space, Field(path, dtype, shape))
    else:
        raise ConfigError(
            f"{'/'.join(map(str, path))} is a {type(space).__name__} space, which has no "
            "fixed size. Wrap the environment so that it is a Box, Discrete or Dict."
        )
