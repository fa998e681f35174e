"""What the learner's loop asks of an algorithm."""

from collections.abc import Generator
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np

from sluice_client.errors import SluiceError

from .progress.counters import Progress

if TYPE_CHECKING:
    from .coordination.coordinator import Coordinator
    from .networks.layers import Variables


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


class Trainer(Protocol):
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
