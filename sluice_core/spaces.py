"""Gymnasium's spaces as named arrays."""

import dataclasses
from collections.abc import Iterator
from typing import Any

import numpy as np
from gymnasium import spaces

from .errors import ConfigError, DataError
from .layout import Field, as_path

_ARRAY_SPACES = (spaces.Box, spaces.Discrete, spaces.MultiBinary, spaces.MultiDiscrete)


@dataclasses.dataclass(frozen=True)
class Leaf:
    """One array of an observation."""

    keys: tuple[Any, ...]
    space: Any
    field: Field

    def extract(self, observation: Any) -> np.ndarray:
        value = observation
        try:
            for key in self.keys:
                value = value[key]
        except (KeyError, IndexError, TypeError):
            raise DataError(f"{self.field.name} is missing from the observation") from None
        return as_array(self.field, value)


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


def action_field(space: Any) -> Field:
    """What replay holds: a Box action as the policy drew it, a Discrete one as it was taken."""
    if isinstance(space, spaces.Discrete):
        return Field(("action",), "int64")
    if isinstance(space, spaces.Box):
        return Field(("action",), "float32", tuple(map(int, space.shape)))
    raise ConfigError(
        f"env.id: the action space is a {type(space).__name__}. "
        "Wrap the environment so that it is a Box or Discrete."
    )


def for_environment(space: Any, actions: np.ndarray) -> list[Any]:
    """Each of a batch of the policy's actions, inside the space's bounds and of its dtype."""
    if isinstance(space, spaces.Discrete):
        return list(actions.astype(space.dtype))
    wide = actions.astype(np.float64)  # In float32, a float64 bound may round outwards.
    if space.dtype.kind != "f":
        wide = np.rint(wide)
    inside = np.minimum(np.maximum(wide, space.low), space.high).astype(space.dtype)
    return [inside[index, ...] for index in range(len(inside))]  # Arrays, even of shape ().
