"""Finds the containers and the leaves of users' nests.

Any mapping, list, tuple, named tuple or dataclass is a container, and None is an empty one. All
else is a leaf.
"""

import dataclasses
import numbers
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from sluice_client.errors import DataError
from sluice_client.wire.layout import path_name
from sluice_client.wire.nest import MOST_LEVELS, Key, Node, Path

from .quick_walk import QuickWalk


def flatten(nest: Any) -> tuple[Node, dict[Path, Any]]:
    """Returns the description of a nest, and its leaves by path, in the description's order.

    Raises:
        DataError: It is too deep, or has a key that is neither a string nor an integer.
    """
    leaves: dict[Path, Any] = {}
    return _describe(nest, (), leaves), leaves


class Structure:
    """The keys of one nest, against which later nests are read. Any thread may use it.

    Attributes:
        node: The description of the first nest.
        paths: The keys that lead to each of its leaves.

    Raises:
        DataError: As `flatten` does.
    """

    def __init__(self, first: Any) -> None:
        self.node, leaves = flatten(first)
        self.paths = list(leaves)
        self._quick_walk = QuickWalk(first, _is_container, ordered_keys=_keys_of)

    def leaves(self, nest: Any) -> list[Any]:
        """Returns a value for each of `paths`. Raises `DataError` if the nest has other paths."""
        return self._quick_walk.leaves(nest) or self.leaves_by_path(nest)

    def leaves_by_path(self, nest: Any) -> list[Any]:
        """Like `leaves`, but slow. It also notices a leaf that has become a container."""
        _, found = flatten(nest)
        return values_at(self.paths, found, noun="row")


def values_at(paths: Sequence[tuple], found: Mapping[Any, Any], *, noun: str) -> list[Any]:
    """Returns the value that was `found` at each of a first nest's paths.

    Raises `DataError` if any path is new or missing. The error calls the nest a `noun`.
    """
    new = found.keys() - set(paths)
    missing = set(paths) - found.keys()
    changes = []
    if new:
        changes.append(f"{_names(new)} is new")
    if missing:
        changes.append(f"{_names(missing)} is missing")
    if changes:
        raise DataError(
            f"This {noun} does not have the fields of the first: {', and '.join(changes)}."
        )
    return [found[path] for path in paths]


def _describe(value: Any, path: Path, leaves: dict[Path, Any]) -> Node:
    """Returns the description of the value at `path`, and adds what is in it to `leaves`."""
    if not _is_container(value):
        leaves[path] = value
        return Node()
    if len(path) >= MOST_LEVELS:
        raise DataError(f"{path_name(path)} is over {MOST_LEVELS} levels deep. Flatten the nest.")
    node, values = _open(value, path)
    keys = node.keys or range(len(values))
    children = [
        _describe(child, (*path, key), leaves) for key, child in zip(keys, values, strict=True)
    ]
    return Node(node.kind, tuple(children), node.keys, node.name)


def _open(container: Any, path: Path) -> tuple[Node, Sequence[Any]]:
    """Returns a container's description without its children, and the values that it holds."""
    if container is None:
        return Node("none"), []
    if isinstance(container, Mapping):
        keys = _keys_of(container)
        plain_keys = tuple(_plain_key(key, path) for key in keys)
        return Node("dict", keys=plain_keys), [container[key] for key in keys]
    class_name = type(container).__name__
    if dataclasses.is_dataclass(container):
        names = tuple(field.name for field in dataclasses.fields(container))
        values = [getattr(container, name) for name in names]
        return Node("record", keys=names, name=class_name), values
    if hasattr(container, "_fields"):
        return Node("record", keys=container._fields, name=class_name), container
    return Node("list" if isinstance(container, list) else "tuple"), container


def _is_container(value: Any) -> bool:
    is_record = dataclasses.is_dataclass(value) and not isinstance(value, type)
    return value is None or is_record or isinstance(value, Mapping | list | tuple)


def _keys_of(mapping: Any) -> list[Any]:
    return list(mapping.keys())  # Iterating over a `TensorDict` itself gives its rows.


def _plain_key(key: Any, path: Path) -> Key:
    """Returns the `str` or `int` that equals a key, which may be an enum's member or NumPy's."""
    if isinstance(key, str):
        return str.__str__(key)
    if isinstance(key, numbers.Integral):
        return int(key)
    raise DataError(
        f"{path_name(path) or 'The nest'} has the key {key!r}. Use strings or integers as keys."
    )


def _names(paths: Iterable[tuple]) -> str:
    return ", ".join(sorted(path_name(path) or "a bare array" for path in paths))
