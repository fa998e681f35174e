"""Runs the policy that the learner publishes and saves."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np

# A graph takes `observation_input(i)` for each array of the observation, and one kind of noise.
NORMAL_NOISE = "normal_noise"
GUMBEL_NOISE = "gumbel_noise"
UNIFORM_NOISE = "uniform_noise"
# It may also take the actor's place among the actors, from 0 to 1, and a recurrent state.
RANK = "rank"
STATE, NEXT_STATE = "recurrent_state", "next_recurrent_state"
STATE_COLUMN = "extras/state"


def observation_input(index: int) -> str:
    return f"observation_{index}"


class Policy(Protocol):
    """Acts for one batch of environments, and keeps their recurrent states across new weights."""

    def load(self, model: bytes) -> None: ...

    def act(
        self, observations: Sequence[np.ndarray], rng: np.random.Generator | None, rank: float = 0
    ) -> dict[str, np.ndarray]:
        """The columns of a row that the policy decides. Without `rng`, the likeliest action."""

    def advance(self, kinds: np.ndarray, rewards: np.ndarray) -> None:
        """Learns what became of the last actions: some were taken, and some episodes began."""
