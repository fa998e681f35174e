"""What the learner's loop asks of an algorithm."""

import dataclasses
from collections.abc import Generator
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np

from sluice_core.config import Config
from sluice_core.control import Cohort
from sluice_core.errors import SluiceError

if TYPE_CHECKING:
    from .coordinator import Coordinator
    from .layers import Variables


@dataclasses.dataclass
class Progress:
    """The counters of a run, which carry on across resumes."""

    env_steps: int = 0
    updates: int = 0
    policy_version: int = 0
    dropped_steps: int = 0
    stage: int = 0  # Of the curriculum.
    cohorts: list[Cohort] = dataclasses.field(default_factory=list)  # The curve's latest.
    # Each server's own count when `env_steps` was last brought up to date.
    shard_steps: dict[str, int] = dataclasses.field(default_factory=dict)

    def position(self, config: Config) -> int:
        """What intervals and schedules go by: the steps, with each offline update as one."""
        return self.env_steps + min(self.updates, config.learner.offline_updates)

    def remaining(self, config: Config) -> float:
        """The share of the run that is left."""
        learner = config.learner
        left = max(learner.max_steps - self.env_steps, 0) + max(
            learner.offline_updates - self.updates, 0
        )
        return left / (learner.max_steps + learner.offline_updates)


class Diverged(SluiceError):
    def __init__(self, what: str) -> None:
        super().__init__(
            f"Training diverged: {what} is not finite. The run stops, and its checkpoints are from "
            "before this. Lower agent.learning_rate, or check the scale of the rewards."
        )


class TrainedPolicy(Protocol):
    inputs: list[Any]  # A named spec for each argument of `act`.

    def act(self, *inputs: Any) -> dict[str, Any]: ...

    def serialize(self) -> bytes:
        """What actors load, with the weights as they are now."""


class Algorithm(Protocol):
    weights: "Variables"  # What another run can start from.
    training_state: "Variables"  # What only a resume needs besides.
    rng: np.random.Generator

    @property
    def policy(self) -> TrainedPolicy: ...

    def train(
        self, coordinator: "Coordinator", progress: Progress
    ) -> Generator[dict[str, float], None, None]:
        """Trains to the run's end, advancing `progress`.

        It yields its latest losses wherever its state can be saved, and must be resumed before it
        publishes the weights that it yielded for, so that they can be checked first.
        """
