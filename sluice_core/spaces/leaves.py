"""Takes a nested Gymnasium observation apart into named arrays, and puts it together again.

An observation is a tree of dicts and tuples. Each array in it is a leaf, which replay stores as one
field of a row.
"""

import collections
import dataclasses
import functools
import operator
from collections.abc import Collection, Iterator, Sequence
from typing import Any

import numpy as np
from gymnasium import spaces

from sluice_client.errors import ConfigError, DataError
from sluice_client.wire.layout import Field
from sluice_client.wire.nest import Path

from .keys import is_writable_text, stored_keys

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


def observation_leaves(
    space: Any, keys: tuple[Any, ...] = (), path: Path = ("observation",)
) -> Iterator[Leaf]:
    """Yields the leaves of an observation space, depth first.

    Raises `ConfigError` for a space that has no fixed size, such as `Text`.
    """
    if isinstance(space, spaces.Dict | spaces.Tuple):
        pairs = space.spaces.items() if isinstance(space, spaces.Dict) else enumerate(space.spaces)
        parts: dict[Any, Any] = dict(pairs)
        for key, stored_key in stored_keys(parts).items():
            yield from observation_leaves(parts[key], (*keys, key), (*path, stored_key))
    elif isinstance(space, _ARRAY_SPACES):
        dtype: Any = np.dtype(space.dtype).name
        shape = tuple(map(int, space.shape or ()))
        yield Leaf(keys, space, Field(path, dtype, shape))
    else:
        raise ConfigError(
            f"env.id: {'/'.join(map(str, path))} is a {type(space).__name__} space, which has no "
            "fixed size. Wrap the environment so that it is a Box, Discrete or Dict."
        )


def as_observation(space: Any, values: Iterator[Any]) -> Any:
    """Returns the value of `space` whose leaves, in their order, are the next of `values`."""
    if isinstance(space, spaces.Dict):
        return {key: as_observation(part, values) for key, part in space.spaces.items()}
    if isinstance(space, spaces.Tuple):
        return tuple(as_observation(part, values) for part in space.spaces)
    return next(values)


def nest(leaves: Sequence[Leaf], values: Sequence[Any]) -> Any:
    """Arranges one value for each leaf in dicts and tuples, for TensorFlow.

    The result is like the observation, but a dict whose keys count from 0 is a tuple. TensorFlow
    sorts a dict's keys, so if some cannot be sorted, the keys are those of `with_text_keys`.
    """
    return _nest(_with_sortable_keys(leaves), values, depth=0)


def _nest(leaves: Sequence[Leaf], values: Sequence[Any], depth: int) -> Any:
    if len(leaves[0].keys) == depth:
        return values[0]
    indices_by_key = collections.defaultdict(list)
    for index, leaf in enumerate(leaves):
        indices_by_key[leaf.keys[depth]].append(index)
    parts = {
        key: _nest([leaves[i] for i in indices], [values[i] for i in indices], depth + 1)
        for key, indices in indices_by_key.items()
    }
    return tuple(parts.values()) if _count_from_zero(parts) else parts


def unnest(leaves: Sequence[Leaf], nested: Any) -> list[Any]:
    """Returns each leaf's value from a structure like the observation's. It undoes `nest`."""
    paths = [leaf.keys for leaf in _with_sortable_keys(leaves)]
    return [functools.reduce(operator.getitem, keys, nested) for keys in paths]


def with_text_keys(leaves: Sequence[Leaf]) -> list[Leaf]:
    """Returns leaves whose `nest` has only strings as the keys of its dicts.

    Any other key is replaced by the text under which it is stored.
    """

    def text_key(leaf: Leaf, depth: int) -> str | int:
        key = leaf.keys[depth]
        parent = leaf.field.path[: depth + 1]
        relatives = [other for other in leaves if other.field.path[: depth + 1] == parent]
        siblings = list(dict.fromkeys(other.keys[depth] for other in relatives))
        if _count_from_zero(siblings):
            return siblings.index(key)
        if is_writable_text(key):
            return str.__str__(key)  # Of an enum's member, this is the string that it equals.
        return str(leaf.field.path[depth + 1])

    return [
        dataclasses.replace(leaf, keys=tuple(text_key(leaf, i) for i in range(len(leaf.keys))))
        for leaf in leaves
    ]


def _with_sortable_keys(leaves: Sequence[Leaf]) -> Sequence[Leaf]:
    try:
        sorted(leaf.keys for leaf in leaves)
    except TypeError:
        return with_text_keys(leaves)
    return leaves


def _count_from_zero(keys: Collection[Any]) -> bool:
    return list(keys) == list(range(len(keys)))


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
