"""Turns the resets and steps of Gymnasium environments into rows, with no I/O.

A row is one time step of one environment: an action, and what came back from it. An episode's first
observation is a reset row. A call is one row for each environment, some of which may be idle.
"""

import dataclasses
import logging
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from gymnasium.vector import AutoresetMode

from sluice_client.errors import ConfigError, DataError
from sluice_client.wire.layout import Field, RowKind
from sluice_client.wire.message import Episode

from .leaves import Leaf, as_array, leaves_of
from .row_layout import action_leaves, row_layout

_log = logging.getLogger("sluice")

_NO_POLICY_VERSION = -1  # Sluice's learner counts its own policies from 0.

# Reading an enum's member is slow.
_STEP = np.uint8(RowKind.STEP)
_RESET = np.uint8(RowKind.RESET)
_IDLE = np.uint8(RowKind.IDLE)


class Call(NamedTuple):
    """The arguments of one `RowWriter.append`. They share no memory with the environment."""

    kinds: np.ndarray
    values: list[np.ndarray]
    episodes: Sequence[Episode] = ()


class EnvRows:
    """Follows the episodes of one environment or of a vector of them, and makes their rows.

    Call `after_reset` for each reset, and `before_step` and `after_step` around each step.

    Args:
        observation_space: That of a single environment.
        action_space: That of a single environment.
        envs: The size of the vector, or None for one environment whose values have no such axis.
        mode: When an environment is reset after its episode has ended.

    Attributes:
        layout: The layout of the rows.
        count: The number of environments.

    Raises:
        ConfigError: A space has no fixed size, or there is nothing to observe.
    """

    def __init__(
        self, observation_space: Any, action_space: Any, envs: int | None, mode: AutoresetMode
    ) -> None:
        observations = list(leaves_of(observation_space, ("observation",)))
        actions = action_leaves(action_space)
        if not any(leaf.field.nbytes for leaf in observations):
            raise ConfigError("The environment observes nothing. Give it an observation.")
        self.layout = row_layout(observations, actions)
        self.count = envs or 1
        self._mode = mode
        self._envs_shape = () if envs is None else (envs,)
        self._single_observations = observations
        self._observations = [self._with_env_axis(leaf) for leaf in observations]
        self._actions = [self._with_env_axis(leaf) for leaf in actions]
        self._reward = Field(("reward",), "float32", (self.count,))
        self._policy_versions = np.full(self.count, _NO_POLICY_VERSION, np.int32)
        # A reset row has zeros in all the fields that come before the observation.
        self._blanks = [
            np.zeros((self.count, *field.shape), field.dtype)
            for field in self.layout.fields[: -len(observations)]
        ]
        self._blanks[len(actions)] = self._policy_versions
        self._needs_reset = np.ones(self.count, bool)  # The user must call `reset`.
        self._resets_next = np.zeros(self.count, bool)  # Its next `step` is really a reset.
        self._total_rewards = np.zeros(self.count)
        self._episode_steps = np.zeros(self.count, np.int64)
        self._has_warned = False

    def after_reset(self, observation: Any, mask: Any = None) -> list[Call]:
        """Returns the reset rows of the environments in `mask`, or of all without one."""
        is_reset = np.ones(self.count, bool) if mask is None else np.array(mask, bool)
        self._needs_reset |= is_reset  # It stays so if the observation is refused.
        call = self._reset_call(self._copy(self._observations, observation), is_reset)
        self._needs_reset &= ~is_reset
        self._resets_next &= ~is_reset
        return [call]

    def before_step(self, action: Any) -> list[np.ndarray]:
        """Returns a copy of the action's arrays, since an environment may change them in place.

        Unless `after_step` follows and succeeds, a step is missing from every episode, and the
        environments must then be reset.

        Raises:
            ConfigError: An environment needs a reset.
            DataError: The action does not fit its space.
        """
        if self._needs_reset.any():
            raise self._reset_needed()
        actions = self._copy(self._actions, action)
        self._needs_reset.fill(True)
        return actions

    def after_step(self, actions: list[np.ndarray], result: tuple[Any, ...]) -> list[Call]:
        """Returns the rows of a step, given what `before_step` and the environment's `step` gave.

        Raises `DataError` if the result does not fit the spaces.
        """
        observation, reward, terminated, truncated, info = result
        observations = self._copy(self._observations, observation)
        rewards = as_array(self._reward, np.ravel(reward)).astype(np.float32)
        terminated = np.array(terminated, bool).reshape(self.count)
        truncated = np.array(truncated, bool).reshape(self.count)
        is_reset = self._resets_next
        if is_reset.any():  # Some simulators repeat the last step's values here.
            rewards[is_reset] = 0
            terminated[is_reset] = False
            truncated[is_reset] = False
        has_ended = terminated | truncated

        resets_now = self._mode == AutoresetMode.SAME_STEP and has_ended.any()
        step_observations = observations
        if resets_now:
            step_observations = self._with_final_observations(observations, has_ended, info)
            self._warn_if_overwritten(step_observations, observations, truncated & ~terminated)

        kinds = np.where(is_reset, _RESET, _STEP)
        values = [*actions, self._policy_versions, rewards, terminated, truncated]
        episodes = self._count_step(rewards, is_reset, has_ended)
        calls = [Call(kinds, values + step_observations, episodes)]
        if resets_now:
            calls.append(self._reset_call(observations, has_ended))
        self._resets_next = has_ended & (self._mode == AutoresetMode.NEXT_STEP)
        self._needs_reset = has_ended & (self._mode == AutoresetMode.DISABLED)
        return calls

    def _with_env_axis(self, leaf: Leaf) -> Leaf:
        field = Field(leaf.field.path, leaf.field.dtype, (*self._envs_shape, *leaf.field.shape))
        return dataclasses.replace(leaf, field=field)

    def _copy(self, leaves: Sequence[Leaf], whole: Any) -> list[np.ndarray]:
        return [leaf.extract(whole).astype(leaf.field.dtype) for leaf in leaves]

    def _reset_call(self, observations: list[np.ndarray], is_reset: np.ndarray) -> Call:
        self._total_rewards[is_reset] = 0
        self._episode_steps[is_reset] = 0
        return Call(np.where(is_reset, _RESET, _IDLE), self._blanks + observations)

    def _count_step(
        self, rewards: np.ndarray, is_reset: np.ndarray, has_ended: np.ndarray
    ) -> list[Episode]:
        """Adds a step to the episodes' totals, and returns the results of those that have ended."""
        self._total_rewards += rewards
        self._episode_steps += ~is_reset
        episodes = []
        for env in has_ended.nonzero()[0].tolist():
            total_reward = float(self._total_rewards[env])
            if math.isfinite(total_reward):  # A message's JSON header can hold no other number.
                episodes.append(Episode(env, total_reward, int(self._episode_steps[env])))
            self._total_rewards[env] = 0
            self._episode_steps[env] = 0
        return episodes

    def _with_final_observations(
        self, observations: list[np.ndarray], has_ended: np.ndarray, info: Any
    ) -> list[np.ndarray]:
        """Returns copies in which each episode that has ended has its own last observation."""
        if "final_obs" not in info:
            raise DataError(
                "An episode has ended in the autoreset mode SAME_STEP, but the info has no "
                '"final_obs". Correct metadata["autoreset_mode"], or put the recorder inside the '
                "wrapper that changes the info."
            )
        finals = [array.copy() for array in observations]
        for env in has_ended.nonzero()[0]:
            for leaf, array in zip(self._single_observations, finals, strict=True):
                array[env] = leaf.extract(info["final_obs"][env])
        return finals

    def _warn_if_overwritten(
        self, finals: list[np.ndarray], firsts: list[np.ndarray], bootstraps: np.ndarray
    ) -> None:
        """Warns, once, if truncated episodes end with the next episodes' first observations.

        Gymnasium does not copy "final_obs" before the reset, which may then draw over it.
        """
        if self._has_warned or not bootstraps.any():
            return
        pairs = zip(finals, firsts, strict=True)
        if all(np.array_equal(final[bootstraps], first[bootstraps]) for final, first in pairs):
            self._has_warned = True
            _log.warning(
                "A truncated episode's final_obs equals the next episode's first observation. If "
                "the environment reuses its arrays, its reset has overwritten the real one. Then "
                "make it return copies, or use the autoreset mode NEXT_STEP."
            )

    def _reset_needed(self) -> ConfigError:
        which = "the environment"
        if self._envs_shape:
            which = f"the environments {self._needs_reset.nonzero()[0].tolist()}"
        return ConfigError(
            f"No episode is running in {which}, so a step cannot be recorded. Call the recorder's "
            "reset() first, and again after an episode's end or a step that failed."
        )
