"""Several environments stepped together, with those that fail replaced."""

import contextlib
import logging
import math
import traceback
from collections.abc import Callable, Iterator
from typing import Any, Self

import numpy as np

from sluice_client.errors import DataError, SluiceError
from sluice_client.wire.layout import RowKind
from sluice_client.wire.message import Episode
from sluice_core.envs import environments
from sluice_core.envs.task import REWARD, Task
from sluice_core.spaces import leaves
from sluice_core.spaces.actions import for_environment

from .watchdog import Hung, Watchdog

_log = logging.getLogger("sluice")

_STEPS_THAT_CLEAR_FAULTS = 1000
_STEP, _RESET, _IDLE = (
    RowKind.STEP.value,
    RowKind.RESET.value,
    RowKind.IDLE.value,
)  # Enums are slow.


class _Slot:
    """One place in the batch, across the environments that fill it."""

    def __init__(self, seeds: np.random.SeedSequence) -> None:
        self.seeds = seeds
        self.env: Any = None
        self.running = False  # Otherwise its next call is a reset.
        self.total_reward = 0.0
        self.episode_steps = self.stage = 0
        self.faults = 0  # Since it last finished an episode or got far into one.


class EnvBatch:
    """`kinds` and `columns` hold the rows of the last call, and are overwritten by the next.

    `observations` holds whole stacks of frames, and `columns` the newest frame of each.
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
        self.steps = 0
        self.kinds = np.full(count, _IDLE, np.uint8)
        self.columns = {f.name: np.zeros((count, *f.shape), f.dtype) for f in task.layout.fields}
        self.observations = [
            np.zeros((count, *leaf.stacked.shape), leaf.stacked.dtype) for leaf in task.observations
        ]
        for leaf, seen in zip(task.observations, self.observations, strict=True):
            self.columns[leaf.field.name] = seen[:, -1] if leaf.frames > 1 else seen
        self._stage = stage
        self._task = task
        self._name = name
        self._watchdog = watchdog
        self._slots = [_Slot(child) for child in seeds.spawn(count)]
        self._turn = self._faults = 0
        self._floats = [field for field in task.layout.fields if field.must_be_finite]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for slot in self._slots:
            self._discard(slot)

    def step(self, actions: np.ndarray, most_steps: float = math.inf) -> list[Episode]:
        """Calls each environment, until `most_steps` have stepped. Returns the ended episodes."""
        taken = for_environment(self._task.action_space, actions)
        self.kinds.fill(_IDLE)
        count = len(self._slots)
        # Taking turns shares a grant evenly, even one with fewer steps than environments.
        for turn in range(self._turn, self._turn + count):
            if most_steps <= 0:
                self._turn = turn % count
                break
            index = turn % count
            most_steps -= self._slots[index].running
            self._call(index, self._slots[index], taken[index])
        self._withhold_not_finite()
        return list(self._account())

    def _call(self, index: int, slot: _Slot, action: Any) -> None:
        try:
            with self._watchdog:
                if slot.running:
                    observation, reward, terminated, truncated, _ = slot.env.step(action)
                else:
                    observation, reward, terminated, truncated = self._reset(slot), 0, False, False
        except DataError as error:
            raise DataError(f"{self._where(index)}: {error}. Fix the environment.") from None
        except SluiceError:
            raise
        except Hung:
            seconds = self._task.env.step_timeout_seconds
            problem = f"it hung for {seconds:g} s (env.step_timeout_seconds)"
            self._fault(index, problem, traceback.format_exc())
            return
        except (Exception, SystemExit) as error:
            self._fault(index, f"it raised {error!r}", traceback.format_exc())
            return
        try:
            for leaf, column in zip(self._task.observations, self.observations, strict=True):
                column[index] = leaf.extract(observation)
            if not isinstance(reward, float):
                reward = leaves.as_array(REWARD, np.squeeze(reward))
        except DataError as error:
            raise DataError(f"{self._where(index)}: {error}. Fix the environment.") from None
        self.columns["reward"][index] = reward
        self.columns["terminated"][index] = terminated
        self.columns["truncated"][index] = truncated
        self.kinds[index] = _STEP if slot.running else _RESET

    def _reset(self, slot: _Slot) -> Any:
        seed, slot.stage = None, self._stage()
        if slot.env is None:
            slot.env = environments.make(self._task.env, stage=self._stage)
            seed = int(slot.seeds.spawn(1)[0].generate_state(1)[0] >> 1)  # Some take only int32.
        return slot.env.reset(seed=seed)[0]

    def _withhold_not_finite(self) -> None:
        for field in self._floats:
            finite = np.isfinite(self.columns[field.name])
            if np.count_nonzero(finite) < finite.size:
                for index in np.unique(np.nonzero(~finite)[0]).tolist():
                    self._fault(index, f"{field.name} is not finite")

    def _account(self) -> Iterator[Episode]:
        rewards = self.columns["reward"].tolist()
        ended = (self.columns["terminated"] | self.columns["truncated"]).tolist()
        for index, (slot, kind) in enumerate(zip(self._slots, self.kinds.tolist(), strict=True)):
            if kind == _RESET:
                slot.running, slot.total_reward, slot.episode_steps = True, 0.0, 0
            elif kind == _STEP:
                self.steps += 1
                slot.total_reward += rewards[index]
                slot.episode_steps += 1
                if ended[index] or slot.episode_steps == _STEPS_THAT_CLEAR_FAULTS:
                    slot.faults = 0
                if ended[index]:
                    slot.running = False
                    yield Episode(index, slot.total_reward, slot.episode_steps, slot.stage)

    def _fault(self, index: int, problem: str, trace: str = "") -> None:
        """Leaves the call out. The episode stops at its last good row, as at a time limit."""
        slot, description = self._slots[index], f"{self._where(index)}: {problem}"
        self.kinds[index] = _IDLE
        for column in (*self.columns.values(), *self.observations):
            column[index] = 0
        self._discard(slot)
        slot.faults += 1
        self._faults += 1
        if self._faults == 1 and trace:
            _log.error("%s", trace.rstrip())
        if slot.faults > self._task.config.max_restarts:
            raise SluiceError(
                f"{description}. It has failed {slot.faults} times without finishing an episode "
                "(max_restarts), so the actor stops. Fix the environment, then resume."
            )
        if self._faults <= 10 or self._faults.bit_count() == 1:
            _log.warning("%s. Left that call out, and replaced the environment (fault %d).",
                         description, self._faults)  # fmt: skip

    def _where(self, index: int) -> str:
        slot = self._slots[index]
        call = f"step {slot.episode_steps + 1} of its episode" if slot.running else "a reset"
        return f"Environment {index} of {self._name}, at {call} (actor step {self.steps})"

    def _discard(self, slot: _Slot) -> None:
        env, slot.env, slot.running = slot.env, None, False
        if env is not None:
            with contextlib.suppress(Exception, Hung), self._watchdog:
                env.close()
