"""Makes an environment's action mask a part of its observation, and checks it at each step.

An action is made of choices: a `Discrete` is one, and so is each entry of a `MultiDiscrete` or a
`MultiBinary`. A mask has an entry for each option of each choice, in order, which is nonzero if
that option is legal. As a part of the observation, it reaches replay and exports like any other.
"""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from sluice_client.errors import ConfigError, DataError
from sluice_core.config.env import EnvConfig
from sluice_core.once_log import OnceLog
from sluice_core.spaces.actions import action_leaves, choice_sizes
from sluice_core.spaces.leaves import Leaf, observation_leaves

_USUAL_KEYS = ("action_mask", "action_masks")
_INNER_KEY = "observation"  # Of an observation that is not a dict, once a mask is beside it.

_once_log = OnceLog()


def holds_mask(leaf: Leaf, key: str) -> bool:
    """Whether this array of the observation is the mask under `key`, or a part of it."""
    return leaf.keys[:1] == (key,)


def point_out_unused(config: EnvConfig, observation: Any, info: Any) -> None:
    """Warns once if a reset gave what looks like a mask, and the config does not name one."""
    if config.action_mask is not None:
        return
    for key in _USUAL_KEYS:
        if any(isinstance(part, Mapping) and key in part for part in (observation, info)):
            _once_log.warn(
                "%s gives an %s, but the policy may take illegal actions, as env.action_mask is "
                "not set. To have PPO or DQN obey it, use --set=env.action_mask=%s.",
                config.id,
                key,
                key,
                about=config.id,
            )


def check_first_mask(env: gymnasium.Env) -> None:
    """Resets an environment that is `ActionMasked`, and raises `ConfigError` if its mask is bad."""
    try:
        env.reset(seed=0)
    except DataError as error:
        raise ConfigError(f"{error}. Correct env.action_mask, or the environment.") from None
    except Exception:  # The actors report an environment that fails, and try it again.
        return


class ActionMasked(gymnasium.Wrapper):
    """An environment whose observation is a dict, with a checked mask under `key`.

    If the observation lacks that key, the mask is taken from `info`. An observation that is not a
    dict then goes under "observation". `reset` and `step` raise `DataError` for a mask that is
    missing, has the wrong size, or leaves a choice no option while the episode goes on.

    Raises:
        ConfigError: The action has no choices, or the observation's mask has the wrong size.
    """

    def __init__(self, env: gymnasium.Env, key: str) -> None:
        super().__init__(env)
        self._key = key
        leaves = action_leaves(env.action_space)
        sizes = np.concatenate([choice_sizes(leaf.space) for leaf in leaves])
        if not len(sizes):
            raise ConfigError(
                f"env.action_mask is set, but the action space {env.action_space} has no discrete "
                "part to mask. Remove it."
            )
        self._option_count = int(sizes.sum())
        self._choice_starts = sizes.cumsum() - sizes

        space = env.observation_space
        self._is_dict = isinstance(space, spaces.Dict)
        parts = dict(space.spaces) if isinstance(space, spaces.Dict) else {_INNER_KEY: space}
        self._observed_leaves = [
            leaf for leaf in observation_leaves(space) if holds_mask(leaf, key)
        ]
        if self._observed_leaves:
            size = sum(math.prod(leaf.field.shape) for leaf in self._observed_leaves)
            if size != self._option_count:
                raise ConfigError(f"env.action_mask: {self._describe_wrong_size(size)}.")
        elif key in parts:
            raise ConfigError(f"env.action_mask cannot be {key!r}. Rename that key of `info`.")
        else:
            mask_space = spaces.MultiBinary(self._option_count)
            # Given pairs, a `Dict` keeps their order.
            self.observation_space = spaces.Dict([*parts.items(), (key, mask_space)])

    def reset(self, **arguments: Any) -> tuple[Any, dict[str, Any]]:
        """Resets the environment, and returns the observation with its mask."""
        observation, info = self.env.reset(**arguments)
        return self._with_mask(observation, info, has_ended=False), info

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        """Steps the environment, and returns the observation with its mask."""
        observation, reward, terminated, truncated, info = self.env.step(action)
        observation = self._with_mask(observation, info, has_ended=terminated or truncated)
        return observation, reward, terminated, truncated, info

    def _with_mask(self, observation: Any, info: dict[str, Any], has_ended: bool) -> Any:
        if self._observed_leaves:
            mask = _flattened([leaf.extract(observation) for leaf in self._observed_leaves])
        else:
            mask = self._mask_in(info, has_ended)
            parts = observation if self._is_dict else {_INNER_KEY: observation}
            observation = {**parts, self._key: mask}
        has_option = np.maximum.reduceat(mask, self._choice_starts)
        if not has_ended and not has_option.all():
            raise DataError(f"{self._key} allows no action, but the episode has not ended")
        return observation

    def _mask_in(self, info: dict[str, Any], has_ended: bool) -> np.ndarray:
        if info.get(self._key) is None:
            if has_ended:
                return np.ones(self._option_count, np.int8)
            raise DataError(
                f"env.action_mask is {self._key!r}, but neither the observation nor `info` has "
                f"that key (`info` has {list(info)})"
            )
        mask = _flattened(info[self._key], self.action_space)
        if len(mask) != self._option_count:
            raise DataError(self._describe_wrong_size(len(mask)))
        return mask

    def _describe_wrong_size(self, size: int) -> str:
        return (
            f"{self._key} has {size} entries, but needs {self._option_count}: one for each option "
            f"of each discrete choice in {self.action_space}"
        )


def _flattened(mask: Any, space: Any = None) -> np.ndarray:
    """Joins the parts of a mask into a vector of 0 and 1. Those of a dict go in `space`'s order.

    A part may be None, as Gymnasium's masks are for a `Box`.
    """
    parts: list[np.ndarray]
    if isinstance(mask, Mapping) and isinstance(space, spaces.Dict):
        parts = [_flattened(mask.get(key), part) for key, part in space.spaces.items()]
    elif isinstance(space, spaces.Tuple) and _has_parts(mask) and len(mask) == len(space):
        parts = list(map(_flattened, mask, space.spaces))
    elif _has_parts(mask):
        parts = list(map(_flattened, mask))
    elif mask is None:
        return np.zeros(0, np.int8)
    else:
        array = np.ravel(mask)
        if array.dtype.kind not in "biuf" or not (array >= 0).all():
            raise DataError(f"an action mask must hold 1 for legal and 0 for illegal, not {mask}")
        return (array != 0).astype(np.int8)
    return np.concatenate(parts)


def _has_parts(mask: Any) -> bool:
    is_sequence = isinstance(mask, Sequence) and not isinstance(mask, str)
    return is_sequence and not all(map(np.isscalar, mask))
