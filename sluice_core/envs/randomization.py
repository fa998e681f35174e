"""Domain randomization: draws an environment's parameters anew as `env.randomize` says."""

from collections.abc import Callable
from typing import Any

import gymnasium
import numpy as np

from sluice_core.config.env import Constant, Gaussian, Parameter, RandomizeConfig, Uniform

from .attributes import Attribute, recompute_derived

# Joined to a seed, so that the draws are not the stream that the environment makes of that seed.
_STREAM_ID = 1


def draw(parameter: Parameter, rng: np.random.Generator) -> float:
    """Returns one sample of the parameter's distribution, before any scaling or rounding."""
    if isinstance(parameter, Constant):
        return parameter.value
    if isinstance(parameter, Uniform):
        return rng.uniform(parameter.low, parameter.high)
    if isinstance(parameter, Gaussian):
        low = -np.inf if parameter.low is None else parameter.low
        return float(np.clip(rng.normal(parameter.mean, parameter.std), low, parameter.high))
    widths = np.array([high - low for low, high in parameter.ranges])
    # If every range is a single point, None makes them equally likely.
    probabilities = widths / widths.sum() if widths.any() else None
    low, high = parameter.ranges[rng.choice(len(widths), p=probabilities)]
    return rng.uniform(low, high)


class Randomized(gymnasium.Wrapper):
    """Draws the parameters of an environment every so many episodes or steps.

    It also draws at the first reset in each stage of the curriculum, and at every reset with a
    seed, so that the seed decides the whole episode.

    Args:
        env: The environment whose attributes are set.
        config: The config's `env.randomize` section.
        stage: Gives the current stage of the curriculum. It is called at each reset.

    Raises:
        ConfigError: A parameter of some stage cannot be set in this environment.
    """

    def __init__(self, env: gymnasium.Env, config: RandomizeConfig, stage: Callable[[], int]):
        super().__init__(env)
        self._config = config
        self._current_stage = stage
        self._attributes: dict[str, Attribute] = {}
        for number in range(len(config.curriculum) + 1):
            for name, parameter in config.at_stage(number).items():
                path = parameter.attribute or name
                self._attributes[path] = Attribute(env, name, path)
        self._rng = np.random.default_rng()
        self._stage: int | None = None
        self._units_since_draw = 0  # Episodes or steps, as `config.unit` says.
        self._drawn_attributes: list[Attribute] = []

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        """Draws if that is due, resets the environment, and sets again what the reset undid."""
        if seed is not None:
            self._rng = np.random.default_rng([seed, _STREAM_ID])
        stage = self._current_stage()
        if seed is not None or stage != self._stage or self._is_due("episodes"):
            self._stage = stage
            self._draw()
        if self._config.unit == "episodes":
            self._units_since_draw += 1
        result = self.env.reset(seed=seed, options=options)
        restored = [attribute.restore() for attribute in self._drawn_attributes]
        if any(restored):
            recompute_derived(self.env.unwrapped)
        return result

    def step(self, action: Any) -> Any:
        """Draws if that is due, and then steps the environment."""
        if self._is_due("steps"):
            self._draw()
        if self._config.unit == "steps":
            self._units_since_draw += 1
        return self.env.step(action)

    def _is_due(self, unit: str) -> bool:
        every = self._config.every
        if self._config.unit != unit or every == "never":
            return False
        return self._units_since_draw >= every

    def _draw(self) -> None:
        self._units_since_draw = 0
        self._drawn_attributes = []
        for name, parameter in self._config.at_stage(self._stage or 0).items():
            attribute = self._attributes[parameter.attribute or name]
            attribute.set(draw(parameter, self._rng), parameter)
            self._drawn_attributes.append(attribute)
        recompute_derived(self.env.unwrapped)
