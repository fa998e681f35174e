"""Gymnasium's spaces as named arrays."""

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


@dataclasses.dataclass(frozen=True)
class Leaf:
    """One array of an observation. Its space and its field are those of one frame."""

    keys: tuple[Any, ...]
    space: Any
    field: Field
    frames: int = 1

    @functools.cached_property
    def stacked(self) -> Field:
        """What the environment gives and the policy takes: a stack, if there are several frames."""
        stack = (self.frames,) if self.frames > 1 else ()
        return Field(self.field.path, self.field.dtype, stack + self.field.shape)

    def extract(self, observation: Any) -> np.ndarray:
        value = observation
        try:
            for key in self.keys:
                value = value[key]
        except (KeyError, IndexError, TypeError):
            raise DataError(f"{self.field.name} is missing from the observation") from None
        return as_array(self.stacked, value)


def as_array(field: Field, value: Any) -> np.ndarray:
    """`value` with the field's shape, in a dtype that converts to the field's."""
    try:
        array = np.asarray(value)
    except ValueError:
        array = np.asarray(value, dtype=object)
    if array.shape != field.shape:
        raise DataError(f"{field.name} has shape {array.shape}, but its space has {field.shape}")
    unfit = array.dtype.kind == "f" and not field.must_be_finite and not np.isfinite(array).all()
    if unfit or array.dtype.kind not in "biuf":
        raise DataError(f"{field.name} holds {array.dtype} values, but its space has {field.dtype}")
    return array


def observation_leaves(space: Any, keys: tuple[Any, ...] = ()) -> Iterator[Leaf]:
    path = as_path(("observation", *keys))
    if isinstance(space, spaces.Dict | spaces.Tuple):
        parts = space.spaces.items() if isinstance(space, spaces.Dict) else enumerate(space.spaces)
        for key, part in parts:
            yield from observation_leaves(part, (*keys, key))
    elif isinstance(space, _ARRAY_SPACES):
        dtype: Any = np.dtype(space.dtype).name
        yield Leaf(keys, space, Field(path, dtype, tuple(map(int, space.shape or ()))))
    else:
        raise ConfigError(
            f"env.id: {'/'.join(map(str, path))} is a {type(space).__name__} space, which has no "
            "fixed size. Wrap the environment so that it is a Box, Discrete or Dict."
        )


def nest(leaves: Sequence[Leaf], values: Sequence[Any], depth: int = 0) -> Any:
    """One value for each leaf, in dicts and tuples like the observation's."""
    if len(leaves[0].keys) == depth:
        return values[0]
    parts = {}
    for key in dict.fromkeys(leaf.keys[depth] for leaf in leaves):
        own = [i for i, leaf in enumerate(leaves) if leaf.keys[depth] == key]
        parts[key] = nest([leaves[i] for i in own], [values[i] for i in own], depth + 1)
    return tuple(parts.values()) if list(parts) == list(range(len(parts))) else parts


def unnest(leaves: Sequence[Leaf], nested: Any) -> list[Any]:
    return [functools.reduce(operator.getitem, leaf.keys, nested) for leaf in leaves]


def is_discrete(space: Any) -> bool:
    return isinstance(space, spaces.Discrete)


def input_dtype(dtype: str | np.dtype) -> str:
    """Networks take bytes, integers or float32, because ONNX has few operators for the others."""
    dtype = np.dtype(dtype)
    return "float32" if dtype.kind == "f" else "uint8" if dtype == np.uint8 else "int64"


def as_input(array: np.ndarray) -> np.ndarray:
    return array.astype(input_dtype(array.dtype), copy=False)
