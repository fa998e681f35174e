"""The base class of an algorithm's declaration, whose fields are its `agent` config keys.

The methods get an environment's observation space as a list of leaves, one for each array in it.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Literal

import msgspec

from sluice_client.wire.layout import Field
from sluice_core.spaces import images
from sluice_core.spaces.leaves import Leaf
from sluice_core.validation import Count, Section, Size, bad_keys

if TYPE_CHECKING:
    from sluice_core.policies.policy import Policy

Activation = Literal["tanh", "relu", "elu"]
_BUILT_IN_ENCODERS = ("auto", "simple", "nature_cnn", "resnet", "flatten")


class ReplayNeeds(msgspec.Struct, frozen=True, kw_only=True):
    """What an algorithm asks of the replay server.

    Attributes:
        rollout_steps: The steps that an on-policy algorithm collects with each policy, and reads
            once. None for an off-policy algorithm, which samples steps many times.
        n_step: How many successive steps it makes into one transition.
        normalization_table: Whether it also reads each step once from the table of that name, to
            keep statistics.
        can_prioritize: Whether its updates give an error for each example, which
            `replay.prioritized` makes into priorities.
    """

    rollout_steps: int | None = None
    n_step: int = 1
    normalization_table: bool = False
    can_prioritize: bool = False


class Algorithm(Section, frozen=True, kw_only=True, tag_field="type"):
    """The config's `agent` section, with all that the rest of Sluice must know of its algorithm.

    A subclass is decorated with `register`, gives `agent.type` as its `tag`, adds its config keys
    as fields, and overrides whatever differs from the defaults here.

    An algorithm that trains with the learner's `OffPolicyLoop` must add two fields for it:

    - `steps_per_update`: how many environment steps are collected for each gradient update. With
      4.0, a run makes one update for every four steps after the warm-up.
    - `updates_per_publish`: how many updates are made before the actors get new weights.

    An on-policy algorithm needs neither, and sets `rollout_steps` in its `replay_needs`.

    The three `_keys` attributes list field names, such as `("n_step",)`. Sluice compares those
    fields between two configs, and refuses a difference with an error that names the key. A field
    in none of them, such as a learning rate, may change when a run resumes.

    Attributes:
        network_keys: The fields that decide the shapes or the meaning of the weights, such as
            `hidden_sizes`. They must match the checkpoint that a run resumes or starts from. A
            subclass extends its parent's: `(*BuiltInNetworks.network_keys, "dueling")`.
        acting_keys: The fields that an actor reads to make its policy, in which every role must
            agree with the server. An ONNX policy has none, as its graph holds all that it needs.
        replay_keys: The fields that decide which tables the server makes and how it cuts blocks,
            such as `n_step`. The learner must agree with the server in them.
        is_user_defined: Whether a user's code makes the networks. Such code may start TensorFlow
            as soon as `extra_fields` is called, and its policy may not convert to ONNX.
        policy_is_onnx: Whether the learner publishes its policy as an ONNX graph. Otherwise it
            publishes arrays, which the policy from `make_policy` loads.
        obeys_action_masks: Whether its policy never takes an action that `env.action_mask` forbids.
        can_use_several_devices: Whether an update can be split over GPUs and hosts.
        can_use_mixed_precision: Whether `learner.mixed_precision` reaches its networks.
        batch_size: The examples in one update, on all devices together. It is the one config key
            that every algorithm has.
    """

    network_keys: ClassVar[tuple[str, ...]] = ()
    acting_keys: ClassVar[tuple[str, ...]] = ()
    replay_keys: ClassVar[tuple[str, ...]] = ()
    is_user_defined: ClassVar[bool] = False
    policy_is_onnx: ClassVar[bool] = True
    obeys_action_masks: ClassVar[bool] = False
    can_use_several_devices: ClassVar[bool] = True
    can_use_mixed_precision: ClassVar[bool] = True

    batch_size: Count = 256

    @property
    def type(self) -> str:
        """The algorithm's name, as `agent.type` gives it."""
        return str(self.__struct_config__.tag)

    @property
    def replay_needs(self) -> ReplayNeeds:
        """What this config asks of the replay server."""
        return ReplayNeeds()

    @property
    def steps_per_example(self) -> int:
        """How many of a batch's steps must stay together when it is split over devices."""
        return 1

    def check_keys(self) -> None:
        """Raises `BadKey` if some of this section's values cannot work together."""

    def check_spaces(self, env_id: str, observations: Sequence[Leaf], action_space: Any) -> None:
        """Raises `ConfigError` if the algorithm cannot take an environment's spaces."""

    def extra_fields(self, observations: Sequence[Leaf], action_space: Any) -> list[Field]:
        """Returns the policy's outputs, besides the action, that actors store with each step."""
        return []

    def has_only_dense_layers(self, observations: Sequence[Leaf]) -> bool:
        """Says whether its networks are known to have no convolutions, and so need few threads."""
        return False

    def make_policy(self, observations: Sequence[Leaf], action_space: Any) -> "Policy":
        """Returns a policy without weights, which can load what the learner publishes and saves."""
        # Imported here because a server reads declarations too, and has no use for onnxruntime.
        from sluice_core.policies.graph_policy import GraphPolicy

        return GraphPolicy()


class BuiltInNetworks(Algorithm, frozen=True, kw_only=True):
    """An algorithm whose networks are Sluice's perceptrons, behind an encoder for each image.

    Attributes:
        hidden_sizes: The width of each hidden layer of each perceptron.
        activation: The function after each hidden layer.
        encoder: The convolutional network for images. "auto" is "simple" for each image that is
            large enough, and "flatten" gives the pixels straight to the perceptrons. As
            `module:function`, it is the user's own network for the whole observation.
        scale_observations: Whether a new run scales each observed `Box` by its bounds.
    """

    network_keys: ClassVar[tuple[str, ...]] = ("hidden_sizes", "activation", "encoder")

    hidden_sizes: tuple[Size, ...] = (256, 256)
    activation: Activation = "relu"
    encoder: str = "auto"
    scale_observations: bool = True

    @property
    def has_user_encoder(self) -> bool:
        """Whether `encoder` names a function of the user's."""
        return self.encoder not in _BUILT_IN_ENCODERS

    @property
    def encoder_for_images(self) -> str:
        """The built-in setting that decides which arrays of an observation count as images."""
        return "auto" if self.has_user_encoder else self.encoder

    def check_keys(self) -> None:
        """Refuses an encoder that is neither built in nor written as `module:function`."""
        module, _, function = self.encoder.partition(":")
        if self.has_user_encoder and not (module and function):
            raise bad_keys(
                f"agent.encoder is {self.encoder!r}. Choose one of "
                f"{', '.join(_BUILT_IN_ENCODERS)}, or give your own as module:function.",
                "agent.encoder",
            )

    def check_spaces(self, env_id: str, observations: Sequence[Leaf], action_space: Any) -> None:
        """Refuses an encoder that does not suit the environment's images."""
        images.choose_encoders(observations, self.encoder_for_images)

    def has_only_dense_layers(self, observations: Sequence[Leaf]) -> bool:
        """Returns True unless some part of the observation gets an encoder."""
        return not self.has_user_encoder and not images.choose_encoders(observations, self.encoder)
