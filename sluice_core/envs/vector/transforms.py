"""Applies `env.resize`, `env.grayscale` and `env.action_mask` to a vector's observations.

They keep no state. So one environment's observation after another goes through the very wrappers
that a single environment has, and comes out the same.
"""

from typing import Any

import gymnasium
import numpy as np

from sluice_core.config.env import EnvConfig
from sluice_core.spaces.leaves import observation_leaves

from .. import wrappers
from .stepper import Call, Stepper


def is_needed(config: EnvConfig) -> bool:
    """Whether the config has any key that `ObservationTransform` applies."""
    return config.resize is not None or config.grayscale or config.action_mask is not None


class _Relay(gymnasium.Env):
    """An environment whose `step` returns what it is given, for the wrappers round it."""

    def __init__(self, observation_space: Any, action_space: Any) -> None:
        self.observation_space = observation_space
        self.action_space = action_space

    def step(self, action: Any) -> Any:
        return action


class ObservationTransform:
    """Turns the observations in a stepper's calls into those that replay stores."""

    def __init__(self, stepper: Stepper, config: EnvConfig) -> None:
        relay = _Relay(stepper.env.single_observation_space, stepper.env.single_action_space)
        self._stepper = stepper
        self._wrapped = wrappers.with_observation_transforms(relay, config)
        self._leaves = observation_leaves(self._wrapped.observation_space)

    def apply(self, call: Call, index: int) -> list[np.ndarray]:
        """Returns the arrays of one environment's observation, or raises `DataError`."""
        result = (
            self._stepper.observation_of(call, index),
            call.rewards[index],
            call.terminated[index],
            call.truncated[index],
            call.info_of(index),
        )
        observation, *_ = self._wrapped.step(result)
        return [leaf.extract(observation) for leaf in self._leaves]
