"""What the learner's loop asks of an algorithm."""

import dataclasses
from collections.abc import Generator
from typing import TYPE_CHECKING, Protocol

import numpy as np

from sluice_core.errors import SluiceError

if TYPE_CHECKING:
    from .coordinator import Coordinator
    from .networks import Variables
    from .onnx_policy import OnnxPolicy


@dataclasses.dataclass
class Progress:
    """The counters of a run, which carry on across resumes."""

    env_steps: int = 0
    updates: int = 0
    policy_version: int = 0
    dropped_steps: int = 0
    server_steps: int = 0  # The server's own count when `env_steps` was last brought up to date.


class Diverged(SluiceError):
    def __init__(self, what: str) -> None:
        super().__init__(
            f"Training diverged: {what} is not finite. The run stops, and its checkpoints are from "
            "before this. Lower agent.learning_rate, or check the scale of the rewards."
        )


class Algorithm(Protocol):
    weights: "Variables"  # What another run can start from.
    training_state: "Variables"  # What only a resume needs besides.
    policy: "OnnxPolicy"
    rng: np.random.Generator

    def train(
        self, coordinator: "Coordinator", progress: Progress
    ) -> Generator[dict[str, float], None, None]:
        """Trains to the run's end, advancing `progress`.

        It yields its latest losses wherever its state can be saved, and must be resumed before it
        publishes the weights that it yielded for, so that they can be checked first.
        """
