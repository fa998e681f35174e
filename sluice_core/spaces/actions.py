"""Converts between the actions that replay stores and those that an environment takes."""

from typing import Any

import numpy as np
from gymnasium import spaces

from sluice_client.adapters.gymnasium.row_layout import action_leaves
from sluice_client.errors import ConfigError
from sluice_client.wire.layout import Field


def action_field(space: Any) -> Field:
    """Returns the field of a row in which replay stores an action of `space`.

    A `Box` action is stored as the policy drew it, before clipping, and a `Discrete` one as the
    environment took it. Raises `ConfigError` for any other space.
    """
    if isinstance(space, spaces.Discrete | spaces.Box):
        [leaf] = action_leaves(space)
        return leaf.field
    raise ConfigError(
        f"env.id: the action space is a {type(space).__name__}. "
        "Wrap the environment so that it is a Box or Discrete."
    )


def for_environment(space: Any, actions: np.ndarray) -> list[Any]:
    """Splits a batch of a policy's actions into values of `space`, as `env.step` takes them.

    Each is cast to the space's dtype. A `Box` action is also clipped to the bounds, and rounded if
    the space holds integers.
    """
    if isinstance(space, spaces.Discrete):
        return list(actions.astype(space.dtype))
    wide = actions.astype(np.float64)  # In float32, a float64 bound may round outwards.
    if space.dtype.kind != "f":
        wide = np.rint(wide)
    clipped = np.minimum(np.maximum(wide, space.low), space.high).astype(space.dtype)
    # With the ellipsis, an action of shape () is still an array.
    return [clipped[index, ...] for index in range(len(clipped))]
