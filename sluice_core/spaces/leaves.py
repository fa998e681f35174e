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

from sluice_client.adapters.gymnasium.keys import is_writable_text
from sluice_client.adapters.gymnasium.leaves import Leaf, leaves_of
from sluice_client.errors import ConfigError


def observation_leaves(space: Any) -> list[Leaf]:
    """Returns the leaves of the observation space of a config's environment, depth first.

    Raises `ConfigError` for a space that has no fixed size, such as `Text`.
    """
    try:
        return list(leaves_of(space, ("observation",)))
    except ConfigError as error:
        raise ConfigError(f"env.id: {error}") from None


def from_leaves(space: Any, values: Iterator[Any]) -> Any:
    """Returns the value of `space` whose leaves, in their order, are the next of `values`."""
    if isinstance(space, spaces.Dict):
        return {key: from_leaves(part, values) for key, part in space.spaces.items()}
    if isinstance(space, spaces.Tuple):
        return tuple(from_leaves(part, values) for part in space.spaces)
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
