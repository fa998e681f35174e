"""The interface between the learner and an algorithm: what a trainer in `algorithms/` must have."""

from collections.abc import Generator
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np

from sluice_client.errors import SluiceError

from .progress.counters import Progress

if TYPE_CHECKING:
    from .coordination.coordinator import Coordinator
    from .networks.layers import Variables
    from .updates.updater import Updater

# Training in progress. It yields the metrics of each round, which is the updates that are made
# between two publications of the policy.
Rounds = Generator[dict[str, float], None, None]


class Diverged(SluiceError):
    """A loss or a weight has become infinite or NaN, so the run must stop without saving."""

    def __init__(self, what: str) -> None:
        super().__init__(
            f"Training diverged: {what} is not finite. The run stops, and its checkpoints are from "
            "before this. Lower agent.learning_rate, or check the scale of the rewards."
        )


class TrainedPolicy(Protocol):
    """The learner's side of a policy, which it publishes to actors, saves and exports.

    Attributes:
        inputs: A named `tf.TensorSpec` for each argument of `act`. The observation's come first.
    """

    inputs: list[Any]

    def act(self, *inputs: Any) -> dict[str, Any]:
        """Runs the policy on a batch in TensorFlow, and returns the action's columns and others."""

    def serialize(self) -> bytes:
        """Returns the bytes that actors load, with the current weights."""


class Trainer(Protocol):
    """An algorithm's networks and optimizers, and the loop that trains them.

    It is made as `TRAINER(task, config, devices)`, where `config` is the algorithm's declaration
    with the run's values. If that says `can_use_several_devices`, as it does by default, the
    trainer must be a `MultiDeviceTrainer`.

    Attributes:
        weights: The variables that another run can start from, by their names in checkpoints.
        training_state: The variables that only a resume needs besides, such as an optimizer's. One
            that is named "learning_rate" is not restored, as `train` must set it for each round.
        rng: The source of its NumPy random numbers. Checkpoints hold its state.
    """

    weights: "Variables"
    training_state: "Variables"
    rng: np.random.Generator

    @property
    def policy(self) -> TrainedPolicy:
        """The policy that `train` improves."""

    def train(self, coordinator: "Coordinator", progress: Progress) -> Rounds:
        """Trains to the run's end, and counts its steps and updates into `progress`.

        It blocks while it waits for actors. It yields wherever its state can be saved: its latest
        metrics, or an empty dict if it has made no update since. It must yield before it publishes
        new weights, so that the caller can first check that they are finite.
        """


class MultiDeviceTrainer(Trainer, Protocol):
    """A trainer whose updates can be split over GPUs, and over several learner processes.

    Attributes:
        updater: Makes all its updates. Only one of the processes runs `train`, and the others call
            this with the data that it sends them.
    """

    updater: "Updater"
