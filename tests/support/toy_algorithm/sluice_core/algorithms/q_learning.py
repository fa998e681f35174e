"""The declaration of one-step Q-learning, `agent.type: q_learning`."""

from collections.abc import Sequence
from typing import Any

from gymnasium.spaces import Discrete

from sluice_client.errors import ConfigError
from sluice_core.spaces.leaves import Leaf
from sluice_core.validation import Fraction, Positive, Size

from .declaration import BuiltInNetworks
from .registry import register


@register()
class QLearningConfig(BuiltInNetworks, frozen=True, kw_only=True, tag="q_learning"):
    """The config of Q-learning. Each field is a key under `agent`, and its type gives its bounds.

    It inherits `batch_size`, `hidden_sizes`, `activation` and `encoder`. It also keeps the default
    `replay_needs`, which is uniform samples of single steps.

    Attributes:
        learning_rate: Adam's step size.
        gamma: The discount.
        temperature: Actors take an action with a probability proportional to exp(Q / temperature).
        steps_per_update: How many environment steps the off-policy loop collects for each update.
        updates_per_publish: How many updates that loop makes before actors get new weights.
    """

    learning_rate: Positive = 1e-3
    gamma: Fraction = 0.9
    temperature: Positive = 0.5
    steps_per_update: Positive = 1.0
    updates_per_publish: Size = 32

    def check_spaces(self, env_id: str, observations: Sequence[Leaf], action_space: Any) -> None:
        """Refuses actions that are not the numbers 0 to n - 1."""
        if not isinstance(action_space, Discrete) or action_space.start != 0:
            raise ConfigError(
                f"agent.type is q_learning, which needs Discrete actions that start at 0, but "
                f"{env_id} has {action_space}. Use ppo."
            )
        super().check_spaces(env_id, observations, action_space)
