"""The declaration of proximal policy optimization, `agent.type: ppo`."""

from collections.abc import Sequence
from typing import Any, ClassVar

from sluice_client.wire.layout import Field
from sluice_core.spaces.leaves import Leaf
from sluice_core.validation import (
    Count,
    Fraction,
    NonNegative,
    Positive,
    Size,
    bad_keys,
    check_not_larger,
)

from .declaration import Activation, BuiltInNetworks, ReplayNeeds
from .registry import register

LOG_PROBABILITY = Field(("extras", "log_probability"), "float32")


@register(position=1)
class PpoConfig(BuiltInNetworks, frozen=True, kw_only=True, tag="ppo"):
    """The config of PPO, which is on-policy and takes discrete and continuous actions, mixed too.

    Attributes:
        recurrent_size: If set, the policy is recurrent, with a GRU of this many units.
        recurrent_steps: The length of the sequences that a recurrent policy trains on.
        learning_rate: Adam's step size.
        anneal_learning_rate: Whether that falls linearly to zero over the run.
        gamma: The discount.
        gae_lambda: The lambda of generalized advantage estimation.
        rollout_steps: The steps that all actors together collect with each policy.
        epochs: How many times each rollout is trained on.
        clip_ratio: How far from 1 an action's probability ratio can go and still earn a gradient.
        entropy_coefficient: The weight of the entropy bonus in the loss.
        value_coefficient: The weight of the critic's squared error in the loss.
        max_gradient_norm: The global norm to which gradients are clipped.
        initial_log_std: The first log standard deviation of continuous actions, for bounds of ±1.
        scale_actions: Whether a new run scales each `Box` action by its bounds.
        normalize_observations: Whether to standardize observations by their running statistics.
        normalize_rewards: Whether to divide rewards by the deviation of the discounted return.
    """

    network_keys: ClassVar[tuple[str, ...]] = (
        *BuiltInNetworks.network_keys,
        "recurrent_size",
        "normalize_observations",
    )
    replay_keys: ClassVar[tuple[str, ...]] = ("normalize_observations", "normalize_rewards")
    obeys_action_masks: ClassVar[bool] = True

    batch_size: Count = 64
    hidden_sizes: tuple[Size, ...] = (64, 64)
    activation: Activation = "tanh"
    recurrent_size: Size | None = None
    recurrent_steps: Size = 16
    learning_rate: Positive = 3e-4
    anneal_learning_rate: bool = True
    gamma: Fraction = 0.99
    gae_lambda: Fraction = 0.95
    rollout_steps: Count = 2048
    epochs: Size = 10
    clip_ratio: Positive = 0.2
    entropy_coefficient: NonNegative = 0.0
    value_coefficient: NonNegative = 0.5
    max_gradient_norm: Positive = 0.5
    initial_log_std: float = 0.0
    scale_actions: bool = True
    normalize_observations: bool = True
    normalize_rewards: bool = True

    @property
    def replay_needs(self) -> ReplayNeeds:
        """PPO needs one rollout for each policy and, for the normalizers, a second copy of it."""
        return ReplayNeeds(
            rollout_steps=self.rollout_steps,
            normalization_table=self.normalize_observations or self.normalize_rewards,
        )

    @property
    def steps_per_example(self) -> int:
        """A recurrent policy trains on whole sequences, and any other on single steps."""
        return self.recurrent_steps if self.recurrent_size else 1

    def check_keys(self) -> None:
        """Refuses a batch that exceeds the rollout, or that would split a sequence."""
        super().check_keys()
        check_not_larger(
            ("agent.batch_size", self.batch_size),
            ("agent.rollout_steps", self.rollout_steps),
            consequence="a batch could never be filled",
        )
        if self.batch_size % self.steps_per_example:
            raise bad_keys(
                f"agent.batch_size ({self.batch_size}) must be a multiple of agent.recurrent_steps "
                f"({self.recurrent_steps}), as a batch is made of whole sequences.",
                "agent.batch_size",
                "agent.recurrent_steps",
            )

    def extra_fields(self, observations: Sequence[Leaf], action_space: Any) -> list[Field]:
        """Returns the action's log probability and, if recurrent, the state that it came from."""
        if self.recurrent_size is None:
            return [LOG_PROBABILITY]
        state = Field(("extras", "state"), "float32", (self.recurrent_size,))
        return [LOG_PROBABILITY, state]
