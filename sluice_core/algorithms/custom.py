"""The declaration of a user's own TF-Agents agent, `agent.type: custom`."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, ClassVar

import msgspec
from gymnasium.spaces import Box, Discrete

from sluice_client.errors import ConfigError
from sluice_client.wire.layout import Field
from sluice_core.log_filter import hide_harmless_lines
from sluice_core.spaces.leaves import Leaf
from sluice_core.validation import Count, Positive, Size, bad_keys

from .declaration import Algorithm, ReplayNeeds
from .registry import register

if TYPE_CHECKING:
    from sluice_core.policies.policy import Policy


@register(position=4)
class CustomConfig(Algorithm, frozen=True, kw_only=True, tag="custom"):
    """The config of a TF-Agents agent that a function of the user's makes.

    Only the agent knows what its policy outputs, so the methods that ask it import TensorFlow.

    Attributes:
        factory: That function, as `module:function`. It takes a time step spec and an action spec.
        kwargs: Further arguments for it.
        rollout_steps: If set, the agent is on-policy and trains once on this many steps of each
            policy. It then has no use for `batch_size` or the two keys below.
        steps_per_update: How many environment steps are collected for each update.
        updates_per_publish: How many updates are made before actors get new weights.
    """

    network_keys: ClassVar[tuple[str, ...]] = ("factory",)
    acting_keys: ClassVar[tuple[str, ...]] = ("factory", "kwargs")
    is_user_defined: ClassVar[bool] = True
    policy_is_onnx: ClassVar[bool] = False
    can_use_several_devices: ClassVar[bool] = False
    can_use_mixed_precision: ClassVar[bool] = False

    factory: str
    kwargs: dict[str, Any] = msgspec.field(default_factory=dict)
    rollout_steps: Count | None = None
    steps_per_update: Positive = 1.0
    updates_per_publish: Size = 32

    @property
    def replay_needs(self) -> ReplayNeeds:
        """The agent needs rollouts if `rollout_steps` is set, and otherwise uniform samples."""
        return ReplayNeeds(rollout_steps=self.rollout_steps)

    def check_keys(self) -> None:
        """Refuses a factory that is not written as `module:function`."""
        module, _, function = self.factory.partition(":")
        if not module or not function:
            raise bad_keys(
                f"agent.factory is {self.factory!r}. Give it as module:function.", "agent.factory"
            )

    def check_spaces(self, env_id: str, observations: Sequence[Leaf], action_space: Any) -> None:
        """Refuses actions that are neither a `Box` nor a `Discrete`."""
        if not isinstance(action_space, Box | Discrete):
            raise ConfigError(
                f"agent.type is custom, which needs Box or Discrete actions, but {env_id} has "
                f"{action_space}. Wrap the environment so that it has those, or use ppo."
            )

    def extra_fields(self, observations: Sequence[Leaf], action_space: Any) -> list[Field]:
        """Returns the fields of the collect policy's info. It calls the factory to find them."""
        with hide_harmless_lines():
            from sluice_core.policies import user_agent

        agent = user_agent.build(self.factory, self.kwargs, observations, action_space)
        return user_agent.extra_fields(agent)

    def make_policy(self, observations: Sequence[Leaf], action_space: Any) -> "Policy":
        """Calls the factory, and returns a policy that runs the new agent in TensorFlow."""
        from sluice_core.policies import user_agent

        agent = user_agent.build(self.factory, self.kwargs, observations, action_space)
        return user_agent.UserPolicy(agent, observations, action_space)
