"""Finds the parts of a row (one time step of one environment) that a user has named."""

from typing import Any, NamedTuple

import numpy as np

from sluice_client.errors import ConfigError
from sluice_client.wire import nest
from sluice_client.wire.layout import DATA, Field, Layout, path_name
from sluice_client.wire.nest import NestBuilder, Node, Path

from .decoding import Columns


class RowPart(NamedTuple):
    """An array of a row, or a nest of them.

    Attributes:
        path: The keys that lead to it in the user's row.
        fields: Its arrays, by their paths inside it.
        build: Makes the nest of values that are in the order of `fields`.
    """

    path: Path
    fields: dict[Path, Field]
    build: NestBuilder

    @property
    def names(self) -> list[str]:
        """The names of its columns."""
        return [field.name for field in self.fields.values()]

    def at(self, rows: Columns, positions: np.ndarray) -> Any:
        """Returns copies of its values in the rows at `positions`, in its containers."""
        return self.build([rows[name].take(positions, axis=0) for name in self.names])

    def paired_with(self, other: "RowPart") -> dict[str, str]:
        """Returns the name of the column of `other` that corresponds to each of its own.

        Raises:
            ConfigError: The two differ in their keys or shapes.
        """
        shapes = {path: field.shape for path, field in self.fields.items()}
        if shapes != {path: field.shape for path, field in other.fields.items()}:
            raise ConfigError(
                f"{_as_typed(self.path)} and {_as_typed(other.path)} must have the same keys and "
                "shapes in the buffer's rows, but they differ. Check that the right fields are "
                "named."
            )
        return {field.name: other.fields[path].name for path, field in self.fields.items()}


def containers_of(layout: Layout) -> tuple[Node, Path]:
    """Returns the containers of a user's row, and what its columns' names have before its paths.

    The rows of Sluice's actors and of a `BlockObserver` do not say what containers they had, and
    come as nested dicts.
    """
    if layout.nest is None:
        return _dicts([field.path for field in layout.fields]), ()
    return layout.nest, (DATA,)


def find_part(layout: Layout, path: Path, argument: str) -> RowPart:
    """Returns the part of a row at `path`, or raises a `ConfigError` that names `argument`."""
    root, prefix = containers_of(layout)
    node = _descend(root, path)
    inner_paths = [] if node is None else list(nest.leaf_paths(node))
    if node is None or not inner_paths:
        known = ", ".join(map(_as_typed, nest.leaf_paths(root)))
        raise ConfigError(
            f"The buffer's rows have no {_as_typed(path)}, which is needed for {argument}. Set "
            f"that to where they have it. Their arrays are {known}."
        )
    by_name = {field.name: field for field in layout.fields}
    fields = {inner: by_name[path_name((*prefix, *path, *inner))] for inner in inner_paths}
    return RowPart(path, fields, nest.builder(node))


def _descend(node: Node, path: Path) -> Node | None:
    for key in path:
        keys = list(node.keys or range(len(node.children)))
        if key not in keys:
            return None
        node = node.children[keys.index(key)]
    return node


def _as_typed(path: Path) -> str:
    """Returns a path as a user would type it."""
    return repr(path[0] if len(path) == 1 else path)


def _dicts(paths: list[Path]) -> Node:
    """Describes nested dicts that have their leaves at these paths."""
    if () in paths:
        return Node()
    keys = tuple(dict.fromkeys(path[0] for path in paths))
    children = [_dicts([path[1:] for path in paths if path[0] == key]) for key in keys]
    return Node("dict", tuple(children), keys)
