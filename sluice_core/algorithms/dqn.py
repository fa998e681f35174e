"""The declaration of deep Q-learning, `agent.type: dqn`."""

import math
from collections.abc import Sequence
from typing import Any, ClassVar, Literal

from gymnasium.spaces import Box

from sluice_client.errors import ConfigError
from sluice_core.spaces.actions import action_leaves, choice_sizes
from sluice_core.spaces.leaves import Leaf
from sluice_core.validation import Count, Fraction, NonNegative, Positive, PositiveFraction, Size

from .declaration import BuiltInNetworks, ReplayNeeds
from .registry import register

MAX_COMBINATIONS = 65_536  # Of an action with several choices. Each is an output of the network.


@register(position=3)
class DqnConfig(BuiltInNetworks, frozen=True, kw_only=True, tag="dqn"):
    """The config of DQN, which is off-policy and takes discrete actions.

    Attributes:
        learning_rate: Adam's step size.
        anneal_learning_rate: Whether that falls linearly to zero over the run.
        gamma: The discount.
        n_step: How many steps' rewards a target sums before it bootstraps.
        steps_per_update: How many environment steps are collected for each update.
        updates_per_publish: How many updates are made before actors get new weights.
        tau: How far the target network moves towards the online one after each update.
        max_gradient_norm: The global norm to which gradients are clipped.
        loss: The function of the TD error that is minimized.
        double: Whether the online network chooses the next action, which the target one values.
        dueling: Whether the network outputs a state's value and each action's advantage.
        epsilon: The probability of a random action, for the actor that explores most.
        epsilon_exponent: Spreads that over the actors. The one that explores least has
            `epsilon ** (1 + epsilon_exponent)`.
    """

    network_keys: ClassVar[tuple[str, ...]] = (*BuiltInNetworks.network_keys, "dueling")
    replay_keys: ClassVar[tuple[str, ...]] = ("n_step",)
    obeys_action_masks: ClassVar[bool] = True

    batch_size: Count = 64
    learning_rate: Positive = 3e-4
    anneal_learning_rate: bool = False
    gamma: Fraction = 0.99
    n_step: Size = 3
    steps_per_update: Positive = 4.0
    updates_per_publish: Size = 32
    tau: PositiveFraction = 0.005
    max_gradient_norm: Positive = 10.0
    loss: Literal["squared", "huber"] = "squared"
    double: bool = True
    dueling: bool = True
    epsilon: Fraction = 0.4
    epsilon_exponent: NonNegative = 7.0

    @property
    def replay_needs(self) -> ReplayNeeds:
        """DQN needs transitions of `n_step` steps, drawn uniformly or by priority."""
        return ReplayNeeds(n_step=self.n_step, can_prioritize=True)

    def check_spaces(self, env_id: str, observations: Sequence[Leaf], action_space: Any) -> None:
        """Refuses actions with a continuous part, or with too many combinations to value each."""
        leaves = action_leaves(action_space)
        are_boxes = [isinstance(leaf.space, Box) for leaf in leaves]
        if any(are_boxes):
            fix = "Use sac or ppo." if all(are_boxes) else "Use ppo."
            raise ConfigError(
                f"agent.type is dqn, which needs discrete actions, but {env_id} has "
                f"{action_space}. {fix}"
            )
        sizes = [int(size) for leaf in leaves for size in choice_sizes(leaf.space)]
        if len(sizes) > 1 and math.prod(sizes) > MAX_COMBINATIONS:
            raise ConfigError(
                "agent.type is dqn, which values every combination of an action's choices, but "
                f"{env_id}'s {action_space} has more than the limit of {MAX_COMBINATIONS:,}. "
                "Use ppo, which makes each choice on its own."
            )
        super().check_spaces(env_id, observations, action_space)
