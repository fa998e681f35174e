"""Steps an actor's environments one after another, and replaces those that fail."""

import contextlib
import traceback
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from sluice_client.adapters.gymnasium.leaves import as_array
from sluice_client.adapters.gymnasium.row_layout import REWARD
from sluice_client.errors import DataError, SluiceError
from sluice_client.wire.message import Episode
from sluice_core.envs import action_masks, environments
from sluice_core.envs.info_metrics import InfoMetrics
from sluice_core.envs.task import Task
from sluice_core.processes.watchdog import Hung, Watchdog
from sluice_core.spaces.actions import for_environment

from .faults import STEPS_THAT_CLEAR_FAULTS, FaultLog, malformed
from .rows import IDLE, RESET, STEP, Rows


class _Slot:
    """One place in the batch. It outlasts the environments that fail in it."""

    def __init__(self, seeds: np.random.SeedSequence) -> None:
        self.seeds = seeds
        self.env: Any = None  # Made at the first reset, and again after each fault.
        self.in_episode = False  # Otherwise its next call is a reset.
        self.total_reward = 0.0
        self.episode_steps = 0
        self.stage = 0  # The curriculum's stage when the episode began.
        self.faults = 0  # Since it last finished an episode or got far into one.


class SingleEnvs:
    """Separate environments, each of which fills in its row. `EnvBatch` describes the arguments.

    Attributes:
        steps: The steps that all the environments have taken so far.
    """

    def __init__(
        self,
        task: Task,
        rows: Rows,
        seeds: np.random.SeedSequence,
        name: str,
        watchdog: Watchdog,
        stage: Callable[[], int],
    ) -> None:
        self.steps = 0
        self._task = task
        self._rows = rows
        self._name = name
        self._watchdog = watchdog
        self._stage = stage
        self._slots = [_Slot(slot_seeds) for slot_seeds in seeds.spawn(len(rows.kinds))]
        self._first_index = 0  # The environment that the next call begins with.
        self._faults = FaultLog(task, watchdog)
        self._metrics = InfoMetrics(task.env)
        self._was_interrupted = False  # A stop has cut a call short, so no more are made.

    def close(self) -> None:
        """Closes the environments."""
        for slot in self._slots:
            self._discard_env(slot)

    def step(self, actions: Mapping[str, np.ndarray], max_steps: float) -> list[Episode]:
        """Steps or resets each environment, and returns the episodes that ended.

        Once `max_steps` environments have stepped, the others sit this call out, and go first at
        the next. So a limit is shared evenly, even one that is smaller than the batch.
        """
        env_actions = for_environment(self._task.action_space, self._task.actions, actions)
        self._rows.kinds.fill(IDLE)
        count = len(self._slots)
        steps_left = max_steps
        for turn in range(self._first_index, self._first_index + count):
            index = turn % count
            if steps_left <= 0 or self._was_interrupted:
                self._first_index = index
                break
            slot = self._slots[index]
            if slot.in_episode:
                steps_left -= 1
            self._call_env(index, slot, env_actions[index])
        for index, field_name in self._rows.not_finite():
            self._handle_fault(index, f"{field_name} is not finite")
        return self._update_episodes()

    def _call_env(self, index: int, slot: _Slot, action: Any) -> None:
        """Steps or resets one environment and fills in its row, or else handles its fault."""
        try:
            with self._watchdog:
                if slot.in_episode:
                    observation, reward, terminated, truncated, info = slot.env.step(action)
                    self._metrics.add(index, info)
                else:
                    observation = self._reset(slot)
                    reward = 0
                    terminated = False
                    truncated = False
        except DataError as error:
            raise malformed(self._describe_call(index), error) from None
        except SluiceError:
            raise
        except (Exception, SystemExit, Hung) as error:
            self._was_interrupted = self._faults.check_stop(self._describe_call(index), error)
            if not self._was_interrupted:
                self._handle_fault(index, self._faults.explain(error), traceback.format_exc())
            return
        try:
            for leaf, column in zip(self._task.observations, self._rows.observations, strict=True):
                column[index] = leaf.extract(observation)
            if not isinstance(reward, float):
                reward = as_array(REWARD, np.squeeze(reward))
        except DataError as error:
            raise malformed(self._describe_call(index), error) from None
        self._rows.columns["reward"][index] = reward
        self._rows.columns["terminated"][index] = terminated
        self._rows.columns["truncated"][index] = truncated
        self._rows.kinds[index] = STEP if slot.in_episode else RESET

    def _reset(self, slot: _Slot) -> Any:
        """Begins an episode and returns its first observation. Only a new environment is seeded."""
        slot.stage = self._stage()
        seed = None
        if slot.env is None:
            slot.env = environments.make(self._task.env, stage=self._stage)
            env_seeds = slot.seeds.spawn(1)[0]
            seed = int(env_seeds.generate_state(1)[0]) >> 1  # Some environments take only int32.
        observation, info = slot.env.reset(seed=seed)
        if seed is not None:
            action_masks.point_out_unused(self._task.env, observation, info)
        return observation

    def _update_episodes(self) -> list[Episode]:
        """Adds the latest rows to each episode's totals, and returns the episodes that ended."""
        kinds = self._rows.kinds.tolist()
        rewards = self._rows.columns["reward"].tolist()
        has_ended = (self._rows.columns["terminated"] | self._rows.columns["truncated"]).tolist()
        episodes = []
        for index, slot in enumerate(self._slots):
            if kinds[index] == STEP:
                self.steps += 1
                slot.total_reward += rewards[index]
                slot.episode_steps += 1
                if has_ended[index] or slot.episode_steps == STEPS_THAT_CLEAR_FAULTS:
                    slot.faults = 0
                if has_ended[index]:
                    slot.in_episode = False
                    metrics = self._metrics.finish(index)
                    episode = Episode(
                        index, slot.total_reward, slot.episode_steps, slot.stage, metrics
                    )
                    episodes.append(episode)
            elif kinds[index] == RESET:
                slot.in_episode = True
                slot.total_reward = 0.0
                slot.episode_steps = 0
        return episodes

    def _handle_fault(self, index: int, problem: str, trace: str = "") -> None:
        """Leaves the row out and discards the environment, or raises after too many faults.

        The episode stops at its last good row, as it would at a time limit.
        """
        slot = self._slots[index]
        call = self._describe_call(index)
        self._rows.leave_out(index)
        self._discard_env(slot)
        self._metrics.discard(index)
        slot.faults += 1
        self._faults.record(call, problem, "replaced the environment", slot.faults, trace)

    def _describe_call(self, index: int) -> str:
        slot = self._slots[index]
        call = f"step {slot.episode_steps + 1} of its episode" if slot.in_episode else "a reset"
        return f"Environment {index} of {self._name}, at {call} (actor step {self.steps})"

    def _discard_env(self, slot: _Slot) -> None:
        env = slot.env
        slot.env = None
        slot.in_episode = False
        if env is not None:
            with contextlib.suppress(Exception, Hung), self._watchdog:
                env.close()
