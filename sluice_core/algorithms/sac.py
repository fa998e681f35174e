"""The declaration of soft actor-critic, `agent.type: sac`."""

from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np
from gymnasium.spaces import Box

from sluice_client.errors import ConfigError
from sluice_core.spaces.actions import action_leaves
from sluice_core.spaces.leaves import Leaf
from sluice_core.validation import Fraction, Positive, PositiveFraction, Size

from .declaration import BuiltInNetworks, ReplayNeeds
from .registry import register


@register(position=2)
class SacConfig(BuiltInNetworks, frozen=True, kw_only=True, tag="sac"):
    """The config of SAC, which is off-policy and takes continuous actions with finite bounds.

    Attributes:
        learning_rate: Adam's step size, for the actor, the critics and the temperature.
        gamma: The discount.
        n_step: How many steps' rewards a target sums before it bootstraps.
        steps_per_update: How many environment steps are collected for each update.
        updates_per_publish: How many updates are made before actors get new weights.
        tau: How far the target critics move towards the critics after each update.
        initial_temperature: The first weight of the policy's entropy, which is then learnt.
        target_entropy: The entropy that the temperature steers to. None means minus the number of
            dimensions of an action whose bounds differ.
    """

    replay_keys: ClassVar[tuple[str, ...]] = ("n_step",)

    learning_rate: Positive = 3e-4
    gamma: Fraction = 0.99
    n_step: Size = 1
    steps_per_update: Positive = 1.0
    updates_per_publish: Size = 32
    tau: PositiveFraction = 0.005
    initial_temperature: Positive = 1.0
    target_entropy: float | None = None

    @property
    def replay_needs(self) -> ReplayNeeds:
        """SAC needs transitions of `n_step` steps, drawn uniformly or by priority."""
        return ReplayNeeds(n_step=self.n_step, can_prioritize=True)

    def check_spaces(self, env_id: str, observations: Sequence[Leaf], action_space: Any) -> None:
        """Refuses actions with a part that is no `Box`, or has no bounds to be squashed into."""
        for leaf in action_leaves(action_space):
            if not isinstance(leaf.space, Box):
                raise ConfigError(
                    f"agent.type is sac, which needs Box actions, but {env_id} has {action_space}. "
                    "Use ppo, which takes any, or dqn for discrete ones."
                )
            _check_bounded(env_id, leaf)
        super().check_spaces(env_id, observations, action_space)


def _check_bounded(env_id: str, leaf: Leaf) -> None:
    low = leaf.space.low.reshape(-1)
    high = leaf.space.high.reshape(-1)
    largest = np.finfo(np.float32).max  # Some environments write infinity as this.
    unbounded = np.flatnonzero((low <= -largest) | (high >= largest))
    if len(unbounded):
        first = unbounded[0]
        raise ConfigError(
            "agent.type is sac, which squashes actions into their bounds, but dimension "
            f"{first} of {env_id}'s {leaf.field.name} runs from {low[first]} to {high[first]}. "
            "Give it finite bounds, or use ppo."
        )
