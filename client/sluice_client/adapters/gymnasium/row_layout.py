"""Lays out the rows of a Gymnasium environment, for Sluice's actors and for the recorders alike.

A row is one time step of one environment: an action, and what came back from it.
"""

import dataclasses
from collections.abc import Sequence
from typing import Any

from gymnasium import spaces

from sluice_client.wire.layout import Field, Layout

from .leaves import Leaf, leaves_of

REWARD = Field(("reward",), "float32")


def action_leaves(space: Any) -> list[Leaf]:
    """Returns the arrays of an action. A `Box` is stored as float32, and a `Discrete` as int64."""
    return [_as_stored(leaf) for leaf in leaves_of(space, ("action",))]


def row_layout(
    observations: Sequence[Leaf], actions: Sequence[Leaf], extras: Sequence[Field] = ()
) -> Layout:
    """Lays out a row: what the policy decided, then what the environment gave back."""
    fields = (
        *(leaf.field for leaf in actions),
        Field(("policy_version",), "int32"),
        *extras,
        REWARD,
        Field(("terminated",), "bool"),
        Field(("truncated",), "bool"),
        *(leaf.field for leaf in observations),
    )
    return Layout("gymnasium", fields)


def _as_stored(action: Leaf) -> Leaf:
    field = action.field
    if isinstance(action.space, spaces.Box):
        field = Field(field.path, "float32", field.shape)
    elif isinstance(action.space, spaces.Discrete):
        field = Field(field.path, "int64")
    return dataclasses.replace(action, field=field)
