"""Converts between the flat fields of a table's steps and nested specs, as TF-Agents has them.

TensorFlow is imported only when a spec is inferred.
"""

import collections
from collections.abc import Sequence
from typing import Any

import tree

from sluice_client.errors import ConfigError
from sluice_client.wire.layout import Field, path_name
from sluice_client.wire.nest import Path


def check_spec(data_spec: Any, fields: Sequence[Field]) -> None:
    """Raises `ConfigError` unless each leaf of a user's spec is one of `fields`, with its shape."""
    if data_spec is None:
        return
    stored_shapes = {field.name: field.shape for field in fields}
    for path, leaf in tree.flatten_with_path(data_spec):
        name = path_name(path)
        shape = tuple(leaf.shape)
        stored_shape = stored_shapes.get(name)
        if stored_shape != shape:
            stored = ", ".join(stored_shapes) if stored_shape is None else f"shape {stored_shape}"
            raise ConfigError(
                f"data_spec has {name} with shape {shape}, but the table has {stored}."
            )


def infer_spec(fields: Sequence[Field]) -> Any:
    """Returns a step's `Trajectory` spec, with dicts for named parts and tuples for numbered.

    If the steps have fields that a `Trajectory` lacks, it is of a subclass that has those too.
    """
    from tf_agents.trajectories import Trajectory

    names = list(dict.fromkeys([*Trajectory._fields, *(field.path[0] for field in fields)]))
    parts = [_spec_at(fields, (name,)) for name in names]
    if len(names) == len(Trajectory._fields):
        return Trajectory(*parts)
    with_own_fields = collections.namedtuple("Trajectory", names)  # type: ignore[misc]
    return type("Trajectory", (with_own_fields, Trajectory), {"__slots__": ()})(*parts)


def _spec_at(fields: Sequence[Field], path: Path) -> Any:
    """Returns the nest of specs for the fields at or below `path`. It is `()` if there are none."""
    import tensorflow as tf

    below = [field for field in fields if field.path[: len(path)] == path]
    if below and below[0].path == path:
        return tf.TensorSpec(below[0].shape, below[0].dtype)
    keys = list(dict.fromkeys(field.path[len(path)] for field in below))
    if keys == list(range(len(keys))):
        return tuple(_spec_at(below, (*path, key)) for key in keys)
    return {key: _spec_at(below, (*path, key)) for key in keys}
