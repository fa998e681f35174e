"""Takes the leaves out of a nest quickly, if it has the very containers of an earlier one."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple


class _Container(NamedTuple):
    """One dict, tuple or list of a nest."""

    place: int  # Where it is in the list of nodes that a walk through the nest makes.
    kind: Any  # Its class.
    size: int
    keys: dict[Any, None] | None  # A mapping's keys, in the walk's order. None for a sequence.


class QuickWalk:
    """A plan for reading nests that are like `first`, with no recursion and no paths.

    A writer reads a nest at every step, and finding the leaves by their paths is too slow for that.

    Args:
        first: The nest to plan for.
        is_container: Tells a container from a leaf.
        ordered_keys: Returns a mapping's keys in the order in which their leaves are wanted.
    """

    def __init__(
        self,
        first: Any,
        is_container: Callable[[Any], bool],
        ordered_keys: Callable[[Any], Iterable[Any]],
    ) -> None:
        self._is_container = is_container
        self._ordered_keys = ordered_keys
        self._containers: list[_Container] = []
        self._leaf_places: list[int] = []
        self._can_walk = True
        self._plan([first], place=0)

    def leaves(self, nest: Any) -> list[Any] | None:
        """Returns what is in the place of each of the first nest's leaves.

        Returns None if this nest has other containers, or ones that need a slower way.
        """
        if not self._can_walk:
            return None
        nodes = [nest]
        for place, kind, size, keys in self._containers:
            node = nodes[place]
            if type(node) is not kind or len(node) != size:
                return None
            if keys is None:
                nodes += node
            elif node.keys() == keys.keys():
                nodes += map(node.__getitem__, keys)
            else:
                return None
        return list(map(nodes.__getitem__, self._leaf_places))

    def _plan(self, nodes: list[Any], place: int) -> None:
        """Notes the containers and leaves at and below `nodes[place]`, and adds them to `nodes`."""
        node = nodes[place]
        first_child = len(nodes)
        if not self._is_container(node):
            self._leaf_places.append(place)
        elif isinstance(node, Mapping):
            keys = dict.fromkeys(self._ordered_keys(node))
            self._containers.append(_Container(place, type(node), len(node), keys))
            nodes += [node[key] for key in keys]
        elif isinstance(node, Sequence):
            self._containers.append(_Container(place, type(node), len(node), None))
            nodes += node
        else:  # Such as a dataclass.
            self._can_walk = False
        for child in range(first_child, len(nodes)):
            self._plan(nodes, child)
