"""The interface of a policy that acts, and the names of an ONNX policy's inputs and outputs."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np

# A graph takes `observation_input(i)` for each array of the observation, and some kinds of noise.
NORMAL_NOISE = "normal_noise"
GUMBEL_NOISE = "gumbel_noise"
UNIFORM_NOISE = "uniform_noise"
# It may also take the actor's place among the actors, from 0 to 1.
RANK = "rank"
# A recurrent graph takes one state and gives the next.
STATE = "recurrent_state"
NEXT_STATE = "next_recurrent_state"
# The column of a row that holds the recurrent state from which its action was chosen.
STATE_COLUMN = "extras/state"


def observation_input(index: int) -> str:
    """Returns the name of the graph's input for the observation's array at `index`."""
    return f"observation_{index}"


class Policy(Protocol):
    """Chooses actions for one batch of environments, and keeps their recurrent states.

    The caller loads a model, and then calls `act` before each step and `advance` after it.
    """

    def load(self, model: bytes) -> None:
        """Takes a model that the learner published or saved. Recurrent states are kept."""

    def act(
        self, observations: Sequence[np.ndarray], rng: np.random.Generator | None, rank: float = 0
    ) -> dict[str, np.ndarray]:
        """Returns the action's columns and the others of a row that the policy decides, by name.

        Args:
            observations: An array for each part of the observation, with the batch axis first.
            rng: The source of exploration noise. With None, the likeliest action is chosen.
            rank: The actor's place among the actors, from 0 to 1, by which exploration may vary.
        """

    def advance(self, kinds: np.ndarray, rewards: np.ndarray) -> None:
        """Updates the recurrent states by what each environment did after the last `act`.

        Args:
            kinds: A `RowKind` for each environment. A step moves its state on, a reset clears it,
                and any other kind leaves it as it is.
            rewards: The reward that each environment gave.
        """
