"""Draws an environment's parameters, again and again."""

import difflib
import importlib
from collections.abc import Callable, Mapping
from typing import Any

import gymnasium
import numpy as np

from sluice_client.errors import ConfigError
from sluice_core.config.env import Constant, Gaussian, Parameter, RandomizeConfig, Uniform


def draw(parameter: Parameter, rng: np.random.Generator) -> float:
    if isinstance(parameter, Constant):
        return parameter.value
    if isinstance(parameter, Uniform):
        return rng.uniform(parameter.low, parameter.high)
    if isinstance(parameter, Gaussian):
        low = -np.inf if parameter.low is None else parameter.low
        return float(np.clip(rng.normal(parameter.mean, parameter.std), low, parameter.high))
    widths = np.array([high - low for low, high in parameter.ranges])
    odds = widths / widths.sum() if widths.any() else None  # Points are equally likely.
    low, high = parameter.ranges[rng.choice(len(widths), p=odds)]
    return rng.uniform(low, high)


class _Target:
    """A number or an array in an environment, with the value that it had at first."""

    def __init__(self, env: gymnasium.Env, name: str, path: str) -> None:
        self._env, self._parts = env, path.split(".")
        self._refusal = f"env.randomize: {name} cannot be set"
        original = self._find()[2]
        if np.asarray(original).dtype.kind not in "iuf":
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
        original = self._original
        value = np.asarray(original * drawn if parameter.scale else np.full(original.shape, drawn))
        if parameter.integer or (original.dtype.kind != "f" and (value == np.rint(value)).all()):
            value = np.asarray(np.rint(value), int)  # A count stays usable as one.
        self._assign(value.astype(original.dtype) if original.dtype.kind == "f" else value)

    def restore(self) -> bool:
        """Sets the last draw again, if the environment has changed it. Returns whether it had."""
        if changed := not np.array_equal(self._find()[2], self._held):
            self._assign(self._value)
        return changed

    def _assign(self, value: np.ndarray) -> None:
        owner, key, _ = self._find()
        given = value.copy() if self._is_array else value.tolist()
        if self._is_indexed(owner):
            owner[key] = given
        else:
            setattr(owner, key, given)
        self._value, self._held = value, np.array(self._find()[2])

    def _find(self) -> tuple[Any, Any, Any]:
        """Its owner, its key and its value. Anew each time, as a reset may replace the owner."""
        value: Any = self._env
        while isinstance(value, gymnasium.Wrapper) and not hasattr(value, self._parts[0]):
            value = value.env
        for depth, part in enumerate(self._parts):
            owner = value
            key, value = self._child(owner, part, ".".join(self._parts[:depth]))
        return owner, key, value

    @staticmethod
    def _is_indexed(owner: Any) -> bool:
        return isinstance(owner, Mapping | list | tuple | np.ndarray)

    def _child(self, owner: Any, part: str, where: str) -> tuple[Any, Any]:
        try:
            if self._is_indexed(owner):
                key = part if isinstance(owner, Mapping) else int(part)
                return key, owner[key]
            if type(getattr(owner, "__self__", None)).__name__ == "MjModel":
                return part, owner(part)  # As in model.body("torso").
            return part, getattr(owner, part)
        except (AttributeError, LookupError, ValueError, TypeError) as error:
            known = list(map(str, owner)) if isinstance(owner, Mapping) else dir(owner)
            close = difflib.get_close_matches(part, known, n=1)
            fix = f"Did you mean {close[0]}?" if close else "Check its name, or set `attribute`."
            if "Valid names" in str(error):
                fix = "Valid names" + error.args[0].partition("Valid names")[2]
            raise ConfigError(
                f"{self._refusal}: {where or 'the environment'} has no {part!r}. {fix}"
            ) from None


class Randomized(gymnasium.Wrapper):
    """A reset with a seed always draws, so that a seed decides the whole episode."""

    def __init__(self, env: gymnasium.Env, config: RandomizeConfig, stage: Callable[[], int]):
        super().__init__(env)
        self._config, self._current_stage = config, stage
        self._targets = {
            parameter.attribute or name: _Target(env, name, parameter.attribute or name)
            for number in range(len(config.curriculum) + 1)
            for name, parameter in config.at_stage(number).items()
        }
        self._rng = np.random.default_rng()
        self._stage: int | None = None
        self._since_draw = 0
        self._drawn: list[_Target] = []

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        if seed is not None:  # Not the stream that the environment makes of the same seed.
            self._rng = np.random.default_rng([seed, 1])
        stage = self._current_stage()
        if seed is not None or stage != self._stage or self._is_due("episodes"):
            self._stage = stage
            self._draw()
        self._since_draw += self._config.unit == "episodes"
        result = self.env.reset(seed=seed, options=options)
        if sum(target.restore() for target in self._drawn):
            _derive(self.env.unwrapped)
        return result

    def step(self, action: Any) -> Any:
        if self._is_due("steps"):
            self._draw()
        self._since_draw += self._config.unit == "steps"
        return self.env.step(action)

    def _is_due(self, unit: str) -> bool:
        every = self._config.every
        return self._config.unit == unit and isinstance(every, int) and self._since_draw >= every

    def _draw(self) -> None:
        self._since_draw = 0
        parameters = self._config.at_stage(self._stage or 0)
        self._drawn = [self._targets[p.attribute or name] for name, p in parameters.items()]
        for target, parameter in zip(self._drawn, parameters.values(), strict=True):
            target.set(draw(parameter, self._rng), parameter)
        _derive(self.env.unwrapped)


def _is_cartpole(env: Any) -> bool:
    return any(kind.__name__ == "CartPoleEnv" for kind in type(env).__mro__)


def _derive(env: Any) -> None:
    """Recomputes what stock environments work out from their parameters once, when made."""
    if _is_cartpole(env):
        env.total_mass, env.polemass_length = env.masspole + env.masscart, env.masspole * env.length
    if type(getattr(env, "model", None)).__name__ == "MjModel":
        mujoco = importlib.import_module("mujoco")
        mujoco.mj_setConst(env.model, mujoco.MjData(env.model))  # It overwrites the state given.
