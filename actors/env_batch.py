"""Steps several environments together, and replaces those that fail.

One call of `EnvBatch.step` either steps or resets each environment, and so gives a row for each.
"""

import contextlib
import logging
import math
import traceback
from collections.abc import Callable, Mapping
from typing import Any, Self

import numpy as np

from sluice_client.adapters.gymnasium.leaves import as_array
from sluice_client.adapters.gymnasium.row_layout import REWARD
from sluice_client.errors import DataError, SluiceError
from sluice_client.wire.layout import RowKind
from sluice_client.wire.message import Episode
from sluice_core.envs import action_masks, environments
from sluice_core.envs.info_metrics import InfoMetrics
from sluice_core.envs.task import Task
from sluice_core.processes.watchdog import Hung, Watchdog
from sluice_core.spaces.actions import for_environment

_log = logging.getLogger("sluice")

_STEPS_THAT_CLEAR_FAULTS = 1000
_FAULTS_ALWAYS_LOGGED = 10  # After these, only the 16th, the 32nd and so on are.

# Reading an enum's member is slow.
_STEP = RowKind.STEP.value
_RESET = RowKind.RESET.value
_IDLE = RowKind.IDLE.value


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


class EnvBatch:
    """An actor's environments, which give one row each at every call of `step`.

    A row is an action with what came back from it. The reset that begins an episode is a row of
    its own, and does not count as a step. An environment that raises, hangs or gives a value that
    is not finite has a *fault*: its row is left out, and a new environment takes its place.

    The arrays below have a row for each environment, and the next call overwrites them. The batch
    must be used in the main thread, which is the one that the watchdog can interrupt.

    Args:
        seeds: The source of every environment's seed.
        name: What errors call the owner of the batch, such as "actor 3".
        watchdog: Interrupts a call to an environment that hangs.
        stage: Returns the current stage of the curriculum.

    Attributes:
        kinds: The `RowKind` of each row.
        columns: The rows, by field name, in the order of the task's layout. The caller fills in the
            policy's fields. Of a stack of frames, a row holds only the newest.
        observations: The policy's inputs, with whole stacks of frames.
        steps: The steps that all the environments have taken so far.
    """

    def __init__(
        self,
        task: Task,
        seeds: np.random.SeedSequence,
        name: str,
        watchdog: Watchdog,
        stage: Callable[[], int] = lambda: 0,
    ) -> None:
        count = task.config.actors.envs_per_actor
        fields = task.layout.fields
        self.steps = 0
        self.kinds = np.full(count, _IDLE, np.uint8)
        self.columns = {
            field.name: np.zeros((count, *field.shape), field.dtype) for field in fields
        }
        self.observations: list[np.ndarray] = []
        for leaf in task.observations:
            stacked = np.zeros((count, *leaf.stacked.shape), leaf.stacked.dtype)
            self.observations.append(stacked)
            # The column shares the observation's memory, so one assignment fills both.
            self.columns[leaf.field.name] = stacked[:, -1] if leaf.frames > 1 else stacked
        self._stage = stage
        self._task = task
        self._name = name
        self._watchdog = watchdog
        self._slots = [_Slot(slot_seeds) for slot_seeds in seeds.spawn(count)]
        self._first_index = 0  # The environment that the next call begins with.
        self._total_faults = 0
        self._metrics = InfoMetrics(task.env)
        self._was_interrupted = False  # A stop has cut a call short, so no more are made.
        self._fields_to_check = [field for field in fields if field.must_be_finite]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for slot in self._slots:
            self._discard_env(slot)

    def step(self, actions: Mapping[str, np.ndarray], max_steps: float = math.inf) -> list[Episode]:
        """Steps or resets each environment, and returns the episodes that ended.

        Once `max_steps` environments have stepped, the others sit this call out, with the kind
        `IDLE`, and go first at the next. So a limit is shared evenly, even one that is smaller
        than the batch.

        `actions` has a batch of each of the action's arrays, by the name of its field.

        Raises:
            DataError: An observation or reward does not fit its space.
            SluiceError: One place in the batch has had more than `max_restarts` faults in a row.
        """
        env_actions = for_environment(self._task.action_space, self._task.actions, actions)
        self.kinds.fill(_IDLE)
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
        self._withhold_not_finite()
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
            raise self._malformed(index, error) from None
        except SluiceError:
            raise
        except Hung:
            self._handle_hang(index, traceback.format_exc())
            return
        except (Exception, SystemExit) as error:
            self._handle_fault(index, f"it raised {error!r}", traceback.format_exc())
            return
        try:
            for leaf, column in zip(self._task.observations, self.observations, strict=True):
                column[index] = leaf.extract(observation)
            if not isinstance(reward, float):
                reward = as_array(REWARD, np.squeeze(reward))
        except DataError as error:
            raise self._malformed(index, error) from None
        self.columns["reward"][index] = reward
        self.columns["terminated"][index] = terminated
        self.columns["truncated"][index] = truncated
        self.kinds[index] = _STEP if slot.in_episode else _RESET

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

    def _withhold_not_finite(self) -> None:
        for field in self._fields_to_check:
            is_finite = np.isfinite(self.columns[field.name])
            if np.count_nonzero(is_finite) < is_finite.size:
                env_of_each_value = np.nonzero(~is_finite)[0]
                for index in np.unique(env_of_each_value).tolist():
                    self._handle_fault(index, f"{field.name} is not finite")

    def _update_episodes(self) -> list[Episode]:
        """Adds the latest rows to each episode's totals, and returns the episodes that ended."""
        kinds = self.kinds.tolist()
        rewards = self.columns["reward"].tolist()
        has_ended = (self.columns["terminated"] | self.columns["truncated"]).tolist()
        episodes = []
        for index, slot in enumerate(self._slots):
            if kinds[index] == _STEP:
                self.steps += 1
                slot.total_reward += rewards[index]
                slot.episode_steps += 1
                if has_ended[index] or slot.episode_steps == _STEPS_THAT_CLEAR_FAULTS:
                    slot.faults = 0
                if has_ended[index]:
                    slot.in_episode = False
                    metrics = self._metrics.finish(index)
                    episode = Episode(
                        index, slot.total_reward, slot.episode_steps, slot.stage, metrics
                    )
                    episodes.append(episode)
            elif kinds[index] == _RESET:
                slot.in_episode = True
                slot.total_reward = 0.0
                slot.episode_steps = 0
        return episodes

    def _handle_hang(self, index: int, trace: str) -> None:
        if self._watchdog.is_stopping:
            _log.warning("%s: it held up the stop. Left that call out.", self._describe_call(index))
            self._was_interrupted = True
        else:
            seconds = self._task.env.step_timeout_seconds
            problem = f"it hung for {seconds:g} s (env.step_timeout_seconds)"
            self._handle_fault(index, problem, trace)

    def _handle_fault(self, index: int, problem: str, trace: str = "") -> None:
        """Leaves the row out and discards the environment, or raises after too many faults.

        The episode stops at its last good row, as it would at a time limit.
        """
        slot = self._slots[index]
        description = f"{self._describe_call(index)}: {problem}"
        self.kinds[index] = _IDLE
        for column in (*self.columns.values(), *self.observations):
            column[index] = 0
        self._discard_env(slot)
        self._metrics.discard(index)
        slot.faults += 1
        self._total_faults += 1
        if self._total_faults == 1 and trace:
            _log.error("%s", trace.rstrip())
        if slot.faults > self._task.config.max_restarts:
            raise SluiceError(
                f"{description}. It has failed {slot.faults} times without finishing an episode "
                "(max_restarts), so the actor stops. Fix the environment, then resume."
            )
        is_power_of_two = self._total_faults.bit_count() == 1
        if self._total_faults <= _FAULTS_ALWAYS_LOGGED or is_power_of_two:
            _log.warning(
                "%s. Left that call out, and replaced the environment (fault %d).",
                description,
                self._total_faults,
            )

    def _malformed(self, index: int, error: DataError) -> DataError:
        return DataError(f"{self._describe_call(index)}: {error}. Fix the environment.")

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
