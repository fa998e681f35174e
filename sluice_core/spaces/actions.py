"""Converts between the actions that replay stores and those that an environment takes.

An action is a tree of dicts and tuples, or just one array. Each array in it is a leaf, which a
policy outputs and replay stores under the name of its field, such as `action` or `action/gear`.
A `Box` leaf is stored as the policy drew it, before clipping, and any other as it was taken.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from gymnasium import spaces

from sluice_client.adapters.gymnasium import row_layout
from sluice_client.errors import ConfigError

from .leaves import Leaf, from_leaves


def action_leaves(space: Any) -> list[Leaf]:
    """Returns the leaves of the action space of a config's environment, depth first.

    Raises `ConfigError` for a space that is empty or has no fixed size, such as `Text`.
    """
    try:
        leaves = row_layout.action_leaves(space)
    except ConfigError as error:
        raise ConfigError(f"env.id: {error}") from None
    if not leaves or not all(leaf.field.nbytes for leaf in leaves):
        raise ConfigError(f"env.id: the action space {space} has an empty part. Remove that part.")
    return leaves


def is_action(name: str) -> bool:
    """Whether a column with this name holds the action, or a leaf of it."""
    return name.partition("/")[0] == "action"


def for_environment(
    space: Any, leaves: Sequence[Leaf], columns: Mapping[str, np.ndarray]
) -> list[Any]:
    """Splits a batch of a policy's actions into values of `space`, as `env.step` takes them.

    Args:
        space: The action space.
        leaves: Its leaves.
        columns: A batch of each leaf, by the name of its field. Other columns are ignored.
    """
    batches = [_split(leaf.space, fitted(leaf.space, columns[leaf.field.name])) for leaf in leaves]
    if not leaves[0].keys:
        return batches[0]
    return [from_leaves(space, iter(values)) for values in zip(*batches, strict=True)]


def fitted(space: Any, actions: np.ndarray) -> np.ndarray:
    """Returns a batch of one leaf of a policy's actions, in the dtype of the leaf's space.

    A `Box` is also clipped to its bounds, and rounded if it holds integers.
    """
    if not isinstance(space, spaces.Box):
        return actions.astype(space.dtype)
    if actions.dtype == space.dtype:  # The usual case, which needs no cast.
        return np.minimum(np.maximum(actions, space.low), space.high)
    wide = actions.astype(np.float64)  # In float32, a float64 bound may round outwards.
    if np.dtype(space.dtype).kind != "f":
        wide = np.rint(wide)
    return np.minimum(np.maximum(wide, space.low), space.high).astype(space.dtype)


def choice_sizes(space: Any) -> np.ndarray:
    """Returns how many options each of a leaf's choices has, as a vector.

    A `Discrete` is one choice, and each entry of a `MultiDiscrete` or a `MultiBinary` is one. A
    `Box` has none.
    """
    if isinstance(space, spaces.Discrete):
        return np.array([space.n], np.int64)
    if isinstance(space, spaces.MultiDiscrete):
        return space.nvec.ravel().astype(np.int64)
    if isinstance(space, spaces.MultiBinary):
        return np.full(space.shape, 2, np.int64).ravel()
    return np.zeros(0, np.int64)


def option_count(leaves: Sequence[Leaf]) -> int:
    """Returns how many options all of an action's choices have, which is the size of a mask."""
    return sum(int(choice_sizes(leaf.space).sum()) for leaf in leaves)


def first_options(space: Any) -> np.ndarray:
    """Returns the value of the first option of each of a leaf's choices, as a vector."""
    if isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        return np.ravel(space.start).astype(np.int64)
    return np.zeros_like(choice_sizes(space))


def _split(space: Any, actions: np.ndarray) -> list[Any]:
    if isinstance(space, spaces.Discrete):
        return list(actions)
    # With the ellipsis, an action of shape () is still an array.
    return [actions[index, ...] for index in range(len(actions))]
