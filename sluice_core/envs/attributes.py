"""Finds and sets the numbers inside an environment that `env.randomize` names."""

import difflib
from collections.abc import Mapping
from typing import Any, NamedTuple

import gymnasium
import numpy as np

from sluice_client.errors import ConfigError
from sluice_core.config.env import Parameter

_NUMBER_KINDS = "iuf"  # NumPy's codes for signed and unsigned integers, and floats.


class _Location(NamedTuple):
    """Where an attribute is: the object that holds it, its name or index there, and its value."""

    owner: Any
    key: Any
    value: Any


class Attribute:
    """A number or an array inside an environment, which remembers its original value.

    Args:
        env: The environment. Its wrappers are searched from the outside in.
        name: The parameter's name in the config, for errors.
        path: The attribute's dotted path, such as `model.opt.gravity.2`.

    Raises:
        ConfigError: The path leads nowhere, or to something that is not a number or cannot be set.
    """

    def __init__(self, env: gymnasium.Env, name: str, path: str) -> None:
        self._env = env
        self._parts = path.split(".")
        self._refusal = f"env.randomize: {name} cannot be set"
        original = self._locate().value
        if np.asarray(original).dtype.kind not in _NUMBER_KINDS:
            kind = type(original).__name__
            raise ConfigError(f"{self._refusal}: {path} is a {kind}, not a number.")
        if _is_cartpole(env.unwrapped) and path in ("total_mass", "polemass_length"):
            raise ConfigError(f"{self._refusal}: it follows from masspole, masscart and length.")
        self._original = np.array(original)
        self._is_array = isinstance(original, np.ndarray) and original.ndim > 0
        try:
            self._assign(self._original.copy())
        except (AttributeError, TypeError, ValueError):
            raise ConfigError(f"{self._refusal}: {path} is read-only. Give it a setter.") from None

    def set(self, drawn: float, parameter: Parameter) -> None:
        """Sets every element to `drawn` or, with `parameter.scale`, to its original times that."""
        original = self._original
        value = np.asarray(original * drawn if parameter.scale else np.full(original.shape, drawn))
        was_float = original.dtype.kind == "f"
        # A count that gets a whole number stays an integer, so that it is still usable as one.
        stays_count = not was_float and (value == np.rint(value)).all()
        if parameter.integer or stays_count:
            value = np.asarray(np.rint(value), int)
        self._assign(value.astype(original.dtype) if was_float else value)

    def restore(self) -> bool:
        """Sets the last value again if the environment has changed it. Returns whether it had."""
        changed = not np.array_equal(self._locate().value, self._read_back)
        if changed:
            self._assign(self._assigned)
        return changed

    def _assign(self, value: np.ndarray) -> None:
        owner, key, _ = self._locate()
        given = value.copy() if self._is_array else value.tolist()
        if _is_indexed(owner):
            owner[key] = given
        else:
            setattr(owner, key, given)
        self._assigned = value
        self._read_back = np.array(self._locate().value)  # A setter may have altered it.

    def _locate(self) -> _Location:
        """Follows the path anew each time, since a reset may replace the objects along it."""
        value: Any = self._env
        while isinstance(value, gymnasium.Wrapper) and not hasattr(value, self._parts[0]):
            value = value.env
        for depth, part in enumerate(self._parts):
            location = self._look_up(value, part, owner_path=".".join(self._parts[:depth]))
            value = location.value
        return location

    def _look_up(self, owner: Any, part: str, owner_path: str) -> _Location:
        """Follows one part of the path, which is a key, an index, a MuJoCo name or an attribute."""
        try:
            if _is_indexed(owner):
                key = part if isinstance(owner, Mapping) else int(part)
                return _Location(owner, key, owner[key])
            if _is_mujoco_model(getattr(owner, "__self__", None)):
                return _Location(owner, part, owner(part))  # As in model.body("torso").
            return _Location(owner, part, getattr(owner, part))
        except (AttributeError, LookupError, ValueError, TypeError) as error:
            fix = _suggestion(owner, part, error)
            raise ConfigError(
                f"{self._refusal}: {owner_path or 'the environment'} has no {part!r}. {fix}"
            ) from None


def recompute_derived(env: Any) -> None:
    """Updates the values that CartPole and MuJoCo derive from their parameters only when made.

    `env` is the unwrapped environment. Any other kind is left as it is.
    """
    if _is_cartpole(env):
        env.total_mass = env.masspole + env.masscart
        env.polemass_length = env.masspole * env.length
    if _is_mujoco_model(getattr(env, "model", None)):
        import mujoco  # It is optional, and this model shows that it is installed.

        scratch_state = mujoco.MjData(env.model)  # The call overwrites the state that it is given.
        mujoco.mj_setConst(env.model, scratch_state)


def _suggestion(owner: Any, part: str, error: Exception) -> str:
    if "Valid names" in str(error):  # MuJoCo's error lists them.
        return "Valid names" + error.args[0].partition("Valid names")[2]
    known = list(map(str, owner)) if isinstance(owner, Mapping) else dir(owner)
    similar = difflib.get_close_matches(part, known, n=1)
    return f"Did you mean {similar[0]}?" if similar else "Check its name, or set `attribute`."


def _is_indexed(owner: Any) -> bool:
    return isinstance(owner, Mapping | list | tuple | np.ndarray)


def _is_cartpole(env: Any) -> bool:
    return any(kind.__name__ == "CartPoleEnv" for kind in type(env).__mro__)


def _is_mujoco_model(value: Any) -> bool:
    """Goes by the name of the class, since MuJoCo need not be installed."""
    return type(value).__name__ == "MjModel"
