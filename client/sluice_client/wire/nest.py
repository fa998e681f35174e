"""Describes the containers of a nest, so that it can be sent as a flat list of arrays.

A nest is an array or a number, or a dict, list or tuple of nests. Its arrays are its leaves.
"""

import collections
import functools
import itertools
import keyword
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Literal, TypeAlias

import msgspec

from sluice_client.errors import DataError

Key: TypeAlias = str | int
Path: TypeAlias = tuple[Key, ...]  # The keys and indices that lead to one value in a nest.
NestBuilder: TypeAlias = Callable[[Sequence[Any]], Any]

MOST_LEVELS = 32


class Node(msgspec.Struct, frozen=True, omit_defaults=True):
    """One leaf of a nest, or one container with all that is in it.

    Attributes:
        kind: What it is. A "record" is a named tuple or a dataclass, and "none" is None.
        children: What a container holds, in order.
        keys: The key of each child of a dict or a record.
        name: The name of a record's class.
    """

    kind: Literal["leaf", "none", "dict", "list", "tuple", "record"] = "leaf"
    children: "tuple[Node, ...]" = ()
    keys: tuple[Key, ...] = ()
    name: str = ""


def leaf_paths(node: Node, path: Path = ()) -> Iterator[Path]:
    """Yields the path of each leaf, behind `path`. Raises `DataError` if the node is malformed."""
    if node.kind == "leaf":
        yield path
        return
    keys = node.keys if node.kind in ("dict", "record") else range(len(node.children))
    if len(set(keys)) != len(node.children) or (node.kind == "none" and node.children):
        raise DataError("a container of its nest does not have one key for each value")
    if len(path) > MOST_LEVELS:
        raise DataError(f"its nest has more than {MOST_LEVELS} levels")
    for key, child in zip(keys, node.children, strict=True):
        yield from leaf_paths(child, (*path, key))


def builder(node: Node) -> NestBuilder:
    """Returns a function that makes the nest from its leaves, given in the order of `leaf_paths`.

    A record is made as a named tuple with the same name and fields. No code of its class is run.
    """
    return _builder(node, itertools.count())


def _builder(node: Node, positions: Iterator[int]) -> NestBuilder:
    """Does as `builder` does for a part of a nest, whose leaves are at the next `positions`."""
    if node.kind == "leaf":
        return operator.itemgetter(next(positions))
    if node.kind == "none":
        return lambda leaves: None
    builders = [_builder(child, positions) for child in node.children]
    if node.kind == "dict":
        builders_by_key = dict(zip(node.keys, builders, strict=True))
        return lambda leaves: {key: build(leaves) for key, build in builders_by_key.items()}
    make: Callable[[list[Any]], Any] = list if node.kind == "list" else tuple
    if node.kind == "record":
        make = _record_class(node.name, node.keys)._make
    return lambda leaves: make([build(leaves) for build in builders])


@functools.cache  # JAX compiles a function again for a nest of another class.
def _record_class(name: str, keys: tuple[Key, ...]) -> Any:
    is_usable = name.isidentifier() and not keyword.iskeyword(name)
    return collections.namedtuple(name if is_usable else "Record", map(str, keys), rename=True)
