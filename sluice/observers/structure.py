"""Takes the leaves out of TF-Agents' nests, which should all have the same keys."""

from collections.abc import Mapping
from typing import Any

import tree

from sluice_client.errors import DataError
from sluice_client.nests.quick_walk import QuickWalk
from sluice_client.nests.structure import values_at
from sluice_client.wire.layout import path_name

_Keys = tuple[Any, ...]  # What leads to one leaf, such as ("observation", "camera").


class Structure:
    """The keys of one nest, against which later nests are read, as TensorFlow would read them.

    Attributes:
        paths: The keys that lead to each leaf, in the order of `tree.flatten`.

    Raises:
        DataError: A dict's keys cannot be sorted.
    """

    def __init__(self, first: Any) -> None:
        self.paths = list(_leaves_by_path(first))
        self._quick_walk = QuickWalk(first, tree.is_nested, ordered_keys=sorted)

    def leaves(self, nest: Any) -> list[Any]:
        """Returns a value for each of `paths`. Raises `DataError` if the nest has other paths."""
        return self._quick_walk.leaves(nest) or self.leaves_by_path(nest)

    def leaves_by_path(self, nest: Any) -> list[Any]:
        """Like `leaves`, but slow. It also notices a leaf that has become a container."""
        return values_at(self.paths, _leaves_by_path(nest), noun="step")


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
