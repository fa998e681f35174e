"""Checks and copies the steps that a `FlushingObserver` is given."""

import dataclasses
from typing import Any

import numpy as np

from sluice_client.errors import DataError
from sluice_client.wire.layout import LAST

from ..nests import NestSpec, checked_step_types


@dataclasses.dataclass(eq=False, slots=True)
class Step:
    """A copy of one step of one environment, or of each in a batch."""

    spec: NestSpec  # The same for all steps of one observer.
    values: list[np.ndarray]  # One for each of the spec's leaves.
    ending_envs: list[int]  # The environments whose windows must stop after this step.


class StepCopier:
    """Holds steps to the fields of the first that it accepts. Any thread may use it.

    Args:
        stop_at_episode_end: Whether to read `step_type`, to find the ends of episodes.
    """

    def __init__(self, *, stop_at_episode_end: bool) -> None:
        self._stop_at_episode_end = stop_at_episode_end
        self._specs: list[NestSpec] = []  # If threads race to add one, the first counts.

    def copy(self, trajectory: Any) -> Step:
        """Returns a copy. Raises `DataError` if it cannot be stored, or is unlike the first."""
        if not self._specs:
            spec = NestSpec(trajectory)
            self._ending_envs(trajectory)  # A step that is refused must not decide the fields.
            self._specs.append(spec)
        spec = self._specs[0]
        values = [value.copy() for value in spec.flatten(trajectory)]
        return Step(spec, values, self._ending_envs(trajectory))

    def _ending_envs(self, trajectory: Any) -> list[int]:
        if not self._stop_at_episode_end:
            return []
        if not hasattr(trajectory, "step_type"):
            raise DataError(
                f"A {type(trajectory).__name__} has no step_type to tell where episodes end. "
                "Give a Trajectory, or pass cut_at_episode_end=False."
            )
        step_types = checked_step_types(np.asarray(trajectory.step_type))
        return [env for env, step_type in enumerate(step_types) if step_type == LAST]
