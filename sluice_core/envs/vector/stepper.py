"""Makes a vector environment give steps and resets apart, whatever its autoreset mode.

A single environment ends an episode with a step, and begins the next with a reset. A vector
environment does that reset in one of three ways:

- NEXT_STEP: its next `step` resets that environment, and ignores the action for it.
- SAME_STEP: the ending `step` returns the next episode's first observation, and has the last one
  in `info["final_obs"]`.
- DISABLED: the caller does it, by `reset(options={"reset_mask": mask})`.
"""

import dataclasses
import logging
from collections.abc import Mapping, Set
from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv

from sluice_client.adapters.gymnasium.leaves import as_array
from sluice_client.errors import DataError
from sluice_client.wire.layout import Field, RowKind
from sluice_core.config.env import EnvConfig
from sluice_core.spaces.leaves import from_leaves, observation_leaves

from . import checks, infos

_log = logging.getLogger("sluice")

# Reading an enum's member is slow.
_STEP = np.uint8(RowKind.STEP.value)
_RESET = np.uint8(RowKind.RESET.value)
_IDLE = np.uint8(RowKind.IDLE.value)


@dataclasses.dataclass(slots=True)
class Call:
    """What each environment of a vector did in one call: a step, a reset or nothing.

    Each array has an entry for each environment. It may be the vector environment's own, and so is
    good only until the next call.

    Attributes:
        kinds: The `RowKind` of each. The other entries of one that is `IDLE` mean nothing.
        observations: The arrays of the observation. An episode's last step has its last one.
        rewards: 0 for a reset.
        terminated: False for a reset.
        truncated: False for a reset.
        info: The vector environment's `info`.
        final_infos: For each environment whose part of `info` is not its step's, the one that is.
    """

    kinds: np.ndarray
    observations: list[np.ndarray]
    rewards: np.ndarray
    terminated: np.ndarray
    truncated: np.ndarray
    info: Any
    final_infos: dict[int, Any] = dataclasses.field(default_factory=dict)

    def info_of(self, index: int) -> Any:
        """Returns the `info` that one environment would have given by itself."""
        if index in self.final_infos:
            return self.final_infos[index]
        return infos.entry(self.info, index, len(self.kinds))

    def may_have_info(self, keys: Set[str]) -> bool:
        """Returns False only if no environment's `info` has any of the keys. It is quick."""
        if self.final_infos or not isinstance(self.info, dict):
            return True
        return not keys.isdisjoint(self.info)


class Stepper:
    """Calls a vector environment, and keeps its episodes to `env.max_episode_steps`.

    Begin with `reset`, and go on with `advance`. Both raise whatever the environment does, and
    `DataError` if what it gives does not fit its spaces or its autoreset mode.

    Attributes:
        env: The vector environment, which the caller closes.
        can_restart: Whether `restart` works, as it needs to reset one environment alone.
        has_time_limit: Whether its episodes are known to be truncated at some length.

    Raises:
        ConfigError: `env` declares no autoreset mode, or has a space without a fixed size.
    """

    def __init__(self, env: VectorEnv, config: EnvConfig) -> None:
        count = env.num_envs
        self.env = env
        self._config = config
        self._mode = checks.autoreset_mode(env, config)
        self.can_restart = checks.takes_reset_mask(env, self._mode)
        self.has_time_limit = checks.has_time_limit(env, config)
        self._count = count
        self._leaves = observation_leaves(env.single_observation_space)
        self._batched_leaves = [
            dataclasses.replace(leaf, field=_batched(leaf.field, count)) for leaf in self._leaves
        ]
        self._reward_field = Field(("reward",), "float32", (count,))
        self._terminated_field = Field(("terminated",), "bool", (count,))
        self._truncated_field = Field(("truncated",), "bool", (count,))
        self._episode_steps = np.zeros(count, np.int64)
        self._resets_itself = np.zeros(count, bool)  # At the next `step`, in NEXT_STEP.
        self._needs_reset = np.zeros(count, bool)  # By `reset_mask`, before the next `step`.
        self._held_resets: Call | None = None  # They came with the last step, in SAME_STEP.
        self._latest_observations: list[np.ndarray] = []
        self._has_checked_reset_mask = False
        self._has_checked_final_info = False

    def observation_of(self, call: Call, index: int) -> Any:
        """Returns one environment's observation in a call, as a value of its space."""
        values = (array[index] for array in call.observations)
        return from_leaves(self.env.single_observation_space, values)

    def reset(self, seed: int | None) -> Call:
        """Begins an episode in every environment."""
        observations, info = self.env.reset(seed=seed)
        self._held_resets = None
        return self._resets(np.ones(self._count, bool), observations, info)

    def advance(self, actions: Any) -> Call:
        """Steps the environments with a batch of actions, or else gives the resets that are due.

        Except in NEXT_STEP, resets take a call of their own, in which the others are `IDLE`.
        """
        held_resets = self._held_resets
        if held_resets is not None:
            self._held_resets = None
            return held_resets
        if self._needs_reset.any():
            return self._reset_some(self._needs_reset.copy())
        return self._step(actions)

    def restart(self, index: int) -> None:
        """Gives up one environment's episode, so that a reset comes next. See `can_restart`."""
        self._needs_reset[index] = True
        if self._held_resets is not None:
            self._held_resets.kinds[index] = _IDLE

    def _step(self, actions: Any) -> Call:
        observations, rewards, terminated, truncated, info = self.env.step(actions)
        was_reset = self._resets_itself
        call = Call(
            kinds=np.where(was_reset, _RESET, _STEP),
            observations=self._read(observations),
            rewards=np.where(was_reset, 0, as_array(self._reward_field, np.ravel(rewards))),
            terminated=as_array(self._terminated_field, terminated).astype(bool),
            truncated=as_array(self._truncated_field, truncated).astype(bool),
            info=info,
        )
        has_ended = call.terminated | call.truncated
        self._episode_steps += 1
        self._episode_steps[was_reset] = 0
        is_any_ended = has_ended.any()
        if is_any_ended:
            self._check_mode(call, has_ended & was_reset)
        if self._config.max_episode_steps is not None:
            self._truncate(call, has_ended, self._config.max_episode_steps)
        if self._mode == AutoresetMode.NEXT_STEP:
            self._resets_itself = has_ended
        elif self._mode == AutoresetMode.DISABLED:
            self._needs_reset |= has_ended
        elif is_any_ended:
            self._held_resets = self._resets(has_ended, observations, info)
            self._put_back_final_steps(call, has_ended)
        return call

    def _check_mode(self, call: Call, has_ended_at_reset: np.ndarray) -> None:
        has_final = isinstance(call.info, Mapping) and "final_obs" in call.info
        if has_final and self._mode != AutoresetMode.SAME_STEP:
            problem = 'it gives info["final_obs"], as in SAME_STEP'
        elif has_ended_at_reset.any():
            problem = "the step after an episode's end was not a reset"
        else:
            return
        raise DataError(f'its metadata["autoreset_mode"] is {self._mode.name}, but {problem}')

    def _truncate(self, call: Call, has_ended: np.ndarray, limit: int) -> None:
        """Ends the episodes that have reached the limit, unless the environment has done so."""
        is_at_limit = self._episode_steps >= limit
        call.truncated |= is_at_limit
        self._needs_reset |= is_at_limit & ~has_ended
        if not self.can_restart and self._needs_reset.any():
            raise DataError(f"it was made with max_episode_steps={limit}, but did not truncate")

    def _put_back_final_steps(self, call: Call, has_ended: np.ndarray) -> None:
        """Replaces what the resets gave in SAME_STEP by what the steps before them did."""
        call.observations = [
            array.astype(leaf.field.dtype)
            for leaf, array in zip(self._leaves, call.observations, strict=True)
        ]
        for index in np.flatnonzero(has_ended).tolist():
            info = call.info_of(index)
            if not isinstance(info, Mapping) or info.get("final_obs") is None:
                raise DataError(
                    'its metadata["autoreset_mode"] is SAME_STEP, but an episode ended without '
                    'its last observation in info["final_obs"]'
                )
            for leaf, array in zip(self._leaves, call.observations, strict=True):
                array[index] = leaf.extract(info["final_obs"])
            call.final_infos[index] = info.get("final_info", {})
            self._check_final_info(info)

    def _check_final_info(self, info: Mapping[str, Any]) -> None:
        if self._has_checked_final_info or "final_info" in info:
            return
        self._has_checked_final_info = True
        if self._config.info_metrics or "is_success" in info:
            _log.warning(
                '%s resets in SAME_STEP without giving info["final_info"], so success_rate and '
                "env.info_metrics miss the last step of each episode. Give it, or change the mode.",
                self._config.id,
            )

    def _reset_some(self, mask: np.ndarray) -> Call:
        must_check = not self._has_checked_reset_mask and not mask.all()
        before = [array[~mask] for array in self._latest_observations] if must_check else []
        observations, info = self.env.reset(options={"reset_mask": mask.copy()})
        call = self._resets(mask, observations, info)
        if must_check:
            self._has_checked_reset_mask = True
            after = [array[~mask] for array in call.observations]
            if not all(map(np.array_equal, before, after)):
                _log.warning(
                    '%s changed observations outside options["reset_mask"] in a reset. If it has '
                    "reset those environments too, replay is wrong: make it obey the mask.",
                    self._config.id,
                )
        return call

    def _resets(self, mask: np.ndarray, observations: Any, info: Any) -> Call:
        """Notes that the environments in the mask have begun episodes, and returns that call."""
        self._episode_steps[mask] = 0
        self._resets_itself[mask] = False
        self._needs_reset[mask] = False
        return Call(
            kinds=np.where(mask, _RESET, _IDLE),
            observations=self._read(observations),
            rewards=np.zeros(self._count),
            terminated=np.zeros(self._count, bool),
            truncated=np.zeros(self._count, bool),
            info=info,
        )

    def _read(self, observations: Any) -> list[np.ndarray]:
        self._latest_observations = [leaf.extract(observations) for leaf in self._batched_leaves]
        return self._latest_observations


def _batched(field: Field, count: int) -> Field:
    return Field(field.path, field.dtype, (count, *field.shape))
