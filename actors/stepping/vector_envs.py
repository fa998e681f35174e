"""Steps an actor's environments as one native vector environment, and replaces it if it fails."""

import contextlib
import traceback
from collections.abc import Mapping
from typing import Any

import numpy as np

from sluice_client.errors import DataError, SluiceError
from sluice_client.wire.message import Episode
from sluice_core.envs import action_masks, environments
from sluice_core.envs.info_metrics import InfoMetrics
from sluice_core.envs.task import Task
from sluice_core.envs.vector import transforms
from sluice_core.envs.vector.stepper import Call, Stepper
from sluice_core.processes.watchdog import Hung, Watchdog
from sluice_core.spaces.actions import fitted
from sluice_core.spaces.leaves import from_leaves

from .faults import STEPS_THAT_CLEAR_FAULTS, FaultLog, malformed
from .rows import IDLE, RESET, STEP, Rows

_REPLACED = "replaced the vector environment"


class VectorEnvs:
    """A vector environment, whose calls fill in the rows. `EnvBatch` describes the arguments.

    Its environments can only step all at once. Steps beyond a limit are therefore *held*, and
    become the rows of the next calls. The environment is not called again until none is left.

    Attributes:
        steps: The steps in all the rows so far, which leaves out those that are held.
    """

    def __init__(
        self, task: Task, rows: Rows, seeds: np.random.SeedSequence, name: str, watchdog: Watchdog
    ) -> None:
        count = len(rows.kinds)
        self.steps = 0
        self._task = task
        self._rows = rows
        self._seeds = seeds
        self._name = name
        self._watchdog = watchdog
        self._stepper: Stepper | None = None  # Made at the first call, and again after a fault.
        self._must_replace = False
        self._transform: transforms.ObservationTransform | None = None
        self._held: Call | None = None  # Its `kinds` are `IDLE` except for the held steps.
        self._held_policy_fields: dict[str, np.ndarray] = {}
        result_names = {"reward", "terminated", "truncated"}
        result_names.update(leaf.field.name for leaf in task.observations)
        self._policy_field_names = rows.columns.keys() - result_names
        self._total_rewards = np.zeros(count)
        self._episode_steps = np.zeros(count, np.int64)
        self._metrics = InfoMetrics(task.env)
        self._faults = FaultLog(task, watchdog)
        # Faults since an episode last finished or got far: each environment's, and the vector's.
        self._env_faults = np.zeros(count, np.int64)
        self._vector_faults = 0
        self._was_interrupted = False  # A stop has cut a call short, so no more are made.

    def close(self) -> None:
        """Closes the vector environment."""
        stepper = self._stepper
        self._stepper = None
        self._must_replace = False
        if stepper is not None:
            with contextlib.suppress(Exception, Hung), self._watchdog:
                stepper.env.close()

    def step(self, actions: Mapping[str, np.ndarray], max_steps: float) -> list[Episode]:
        """Fills in rows with at most `max_steps` steps, and returns the episodes that ended."""
        rows = self._rows
        rows.kinds.fill(IDLE)
        if max_steps <= 0 or self._was_interrupted:
            return []
        call = self._held or self._call_env(actions)
        if call is None:
            return []
        rows.kinds[:] = call.kinds
        self._hold_steps_beyond(max_steps, call, actions)
        self._fill_rows(call)
        for index, field_name in rows.not_finite():
            self._handle_not_finite(index, field_name)
        return self._update_episodes(call)

    def _call_env(self, actions: Mapping[str, np.ndarray]) -> Call | None:
        """Calls the vector environment, or else handles its fault and returns None."""
        if self._must_replace:
            self.close()
        batches = (fitted(leaf.space, actions[leaf.field.name]) for leaf in self._task.actions)
        try:
            with self._watchdog:
                if self._stepper is None:
                    return self._start()
                return self._stepper.advance(from_leaves(self._task.action_space, batches))
        except DataError as error:
            raise malformed(self._describe_vector(), error) from None
        except SluiceError:
            raise
        except (Exception, SystemExit, Hung) as error:
            self._was_interrupted = self._faults.check_stop(self._describe_vector(), error)
            if not self._was_interrupted:
                self._handle_vector_fault(self._faults.explain(error), traceback.format_exc())
            return None

    def _start(self) -> Call:
        """Makes the vector environment, and resets it with a new seed."""
        config = self._task.env
        for index in range(len(self._rows.kinds)):
            self._abandon_episode(index)
        self._stepper = environments.make_vector(config, len(self._rows.kinds))
        if transforms.is_needed(config):
            self._transform = transforms.ObservationTransform(self._stepper, config)
        env_seeds = self._seeds.spawn(1)[0]
        # A vector adds each environment's index to the seed, and some take only int32.
        seed = int(env_seeds.generate_state(1)[0]) >> 2
        call = self._stepper.reset(seed)
        observation = self._stepper.observation_of(call, 0)
        action_masks.point_out_unused(config, observation, call.info_of(0))
        return call

    def _hold_steps_beyond(
        self, max_steps: float, call: Call, actions: Mapping[str, np.ndarray]
    ) -> None:
        """Takes the steps beyond the limit out of the rows, and keeps them for the next call."""
        kinds = self._rows.kinds
        if self._held is not None:
            for name, values in self._held_policy_fields.items():
                self._rows.columns[name][:] = values
        if max_steps >= len(kinds) or max_steps >= np.count_nonzero(kinds == STEP):
            self._held = None
            return
        if self._held is None:
            names = self._policy_field_names.intersection(actions)
            self._held_policy_fields = {name: actions[name].copy() for name in names}
        beyond = np.flatnonzero(kinds == STEP)[int(max_steps) :]
        kinds[beyond] = IDLE
        call.kinds.fill(IDLE)
        call.kinds[beyond] = STEP
        self._held = call

    def _fill_rows(self, call: Call) -> None:
        """Copies what the call gave into the rows that are not `IDLE`, and stacks the frames."""
        rows = self._rows
        has_row = rows.kinds != IDLE
        chosen: Any = slice(None) if has_row.all() else has_row  # A slice saves a copy.
        rows.columns["reward"][chosen] = call.rewards[chosen]
        rows.columns["terminated"][chosen] = call.terminated[chosen]
        rows.columns["truncated"][chosen] = call.truncated[chosen]
        stacks = rows.observations if self._task.env.frame_stack > 1 else []
        for stack in stacks:
            stack[chosen, :-1] = stack[chosen, 1:]
        frames = [rows.columns[leaf.field.name] for leaf in self._task.observations]
        if self._transform is None:
            for column, array in zip(frames, call.observations, strict=True):
                column[chosen] = array[chosen]
        else:
            for index in np.flatnonzero(has_row).tolist():
                try:
                    arrays = self._transform.apply(call, index)
                except DataError as error:
                    raise malformed(self._describe_call(index), error) from None
                for column, array in zip(frames, arrays, strict=True):
                    column[index] = array
        for stack in stacks:
            was_reset = rows.kinds == RESET
            stack[was_reset] = stack[was_reset, -1:]

    def _update_episodes(self, call: Call) -> list[Episode]:
        """Adds the latest rows to each episode's totals, and returns the episodes that ended."""
        columns = self._rows.columns
        has_stepped = self._rows.kinds == STEP
        self.steps += int(np.count_nonzero(has_stepped))
        self._episode_steps += has_stepped
        self._total_rewards += columns["reward"] * has_stepped
        if call.may_have_info(self._metrics.keys):
            for index in np.flatnonzero(has_stepped).tolist():
                self._metrics.add(index, call.info_of(index))
        has_ended = has_stepped & (columns["terminated"] | columns["truncated"])
        has_recovered = has_ended | (self._episode_steps == STEPS_THAT_CLEAR_FAULTS)
        if not has_recovered.any():
            return []
        self._env_faults[has_recovered] = 0
        self._vector_faults = 0
        episodes = []
        for index in np.flatnonzero(has_ended).tolist():
            total_reward = float(self._total_rewards[index])
            steps = int(self._episode_steps[index])
            episodes.append(
                Episode(index, total_reward, steps, metrics=self._metrics.finish(index))
            )
        self._total_rewards[has_ended] = 0
        self._episode_steps[has_ended] = 0
        return episodes

    def _handle_not_finite(self, index: int, field_name: str) -> None:
        """Leaves one row out, and resets its environment or, failing that, replaces them all."""
        call = self._describe_call(index)
        self._rows.leave_out(index)
        self._env_faults[index] += 1
        if self._stepper is not None and self._stepper.can_restart:
            self._stepper.restart(index)
            self._abandon_episode(index)
            remedy = "reset that environment"
        else:
            self._must_replace = True  # Not at once, since the others' rows are good.
            remedy = _REPLACED
        problem = f"{field_name} is not finite"
        self._faults.record(call, problem, remedy, int(self._env_faults[index]))

    def _handle_vector_fault(self, problem: str, trace: str) -> None:
        self.close()
        self._vector_faults += 1
        self._faults.record(self._describe_vector(), problem, _REPLACED, self._vector_faults, trace)

    def _abandon_episode(self, index: int) -> None:
        """Stops an episode at its last good row, as a time limit would, but does not report it."""
        self._total_rewards[index] = 0
        self._episode_steps[index] = 0
        self._metrics.discard(index)

    def _describe_vector(self) -> str:
        return f"The vector environment of {self._name} (actor step {self.steps})"

    def _describe_call(self, index: int) -> str:
        is_step = self._rows.kinds[index] == STEP
        call = f"step {self._episode_steps[index] + 1} of its episode" if is_step else "a reset"
        return f"Environment {index} of {self._name}, at {call} (actor step {self.steps})"
