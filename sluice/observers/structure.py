"""Takes the leaves out of nests that should all have the same keys."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import tree

from sluice_client.errors import DataError
from sluice_client.wire.layout import path_name

_Keys = tuple[Any, ...]  # What leads to one leaf, such as ("observation", "camera").


class _Container(NamedTuple):
    """One dict, tuple or list of a nest."""

    place: int  # Where it is in the list of nodes that a walk through the nest makes.
    kind: Any  # Its class.
    size: int
    keys: dict[Any, None] | None  # A mapping's keys, in sorted order. None for a sequence.


class Structure:
    """The keys of one nest, against which later nests are read.

    `tree.flatten` ignores keys, and `tree.flatten_with_path` is too slow for every step. So a nest
    with the very containers of the first is read by a quick walk, and only others by their paths.

    Attributes:
        paths: The keys that lead to each leaf, in the order of `tree.flatten`.

    Raises:
        DataError: A dict's keys cannot be sorted.
    """

    def __init__(self, first: Any) -> None:
        self.paths = list(_leaves_by_path(first))
        self._containers: list[_Container] = []
        self._leaf_places: list[int] = []
        self._can_walk = True
        self._plan_walk([first], place=0)

    def leaves(self, nest: Any) -> list[Any]:
        """Returns a value for each of `paths`. Raises `DataError` if the nest has other paths."""
        if not self._can_walk:
            return self.leaves_by_path(nest)
        nodes = [nest]
        for place, kind, size, keys in self._containers:
            node = nodes[place]
            if type(node) is not kind or len(node) != size:
                return self.leaves_by_path(nest)
            if keys is None:
                nodes += node
            elif node.keys() == keys.keys():
                nodes += map(node.__getitem__, keys)
            else:
                return self.leaves_by_path(nest)
        return list(map(nodes.__getitem__, self._leaf_places))

    def leaves_by_path(self, nest: Any) -> list[Any]:
        """Like `leaves`, but slow. It also notices a leaf that has become a container."""
        found = _leaves_by_path(nest)
        new = found.keys() - set(self.paths)
        missing = set(self.paths) - found.keys()
        changes = []
        if new:
            changes.append(f"{_names(new)} is new")
        if missing:
            changes.append(f"{_names(missing)} is missing")
        if changes:
            raise DataError(
                f"This step does not have the fields of the first: {', and '.join(changes)}."
            )
        return [found[path] for path in self.paths]

    def _plan_walk(self, nodes: list[Any], place: int) -> None:
        """Notes the containers and leaves at and below `nodes[place]`, and adds them to `nodes`."""
        node = nodes[place]
        first_child = len(nodes)
        if not tree.is_nested(node):
            self._leaf_places.append(place)
        elif isinstance(node, Mapping):
            keys = dict.fromkeys(sorted(node))
            self._containers.append(_Container(place, type(node), len(node), keys))
            nodes += [node[key] for key in keys]
        elif isinstance(node, Sequence):
            self._containers.append(_Container(place, type(node), len(node), None))
            nodes += node
        else:  # Such as an attrs class.
            self._can_walk = False
        for child in range(first_child, len(nodes)):
            self._plan_walk(nodes, child)


def _leaves_by_path(nest: Any) -> dict[_Keys, Any]:
    try:
        return dict(tree.flatten_with_path(nest))
    except TypeError:
        _refuse_unsortable_keys(nest, path=())
        raise


def _refuse_unsortable_keys(node: Any, path: _Keys) -> None:
    """Raises `DataError` for the first dict at or below `node` whose keys cannot be sorted."""
    if isinstance(node, Mapping):
        try:
            keys = sorted(node)
        except TypeError:
            raise DataError(
                f"{path_name(path) or 'The step'} has the keys {list(node)}, which cannot be "
                "sorted. Give a dict keys of one type."
            ) from None
        children = [(key, node[key]) for key in keys]
    elif isinstance(node, tuple | list):
        children = list(zip(getattr(node, "_fields", range(len(node))), node, strict=True))
    else:
        return
    for key, child in children:
        _refuse_unsortable_keys(child, (*path, key))


def _names(paths: set[_Keys]) -> str:
    return ", ".join(sorted(path_name(path) or "a bare array" for path in paths))
