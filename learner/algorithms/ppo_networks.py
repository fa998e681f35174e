"""PPO's actor and critic.

The actor is one perceptron, whose outputs are shared out to a head for each leaf, which is one
array of the action. The leaves are independent, so their log probabilities add up.
"""

import collections
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from sluice_client.reading.decoding import Columns
from sluice_core.algorithms.ppo import PpoConfig
from sluice_core.policies.policy import GUMBEL_NOISE
from sluice_core.spaces.leaves import Leaf

from ..networks.layers import Variables
from ..networks.perceptrons import Perceptron
from .ppo_heads import FORBIDDEN_LOGIT, Head, make_head

_ACTOR_OUTPUT_GAIN = 0.01  # Small, so that the first policy hardly depends on the observation.


class Inputs(NamedTuple):
    """What both networks are given for a batch of steps, or the specs of that.

    Attributes:
        features: The encoded observation, with any recurrent state: [batch, features].
        legal: 1.0 for each legal option of the action's choices: [batch, options]. Without a mask
            it is an empty tuple, since TF-Agents takes no None.
    """

    features: Any
    legal: Any = ()


class Critic(Perceptron):
    """Gives the value of each observation."""

    def __init__(self, input_spec: Inputs, config: PpoConfig) -> None:
        input_size = input_spec.features.shape[0]
        super().__init__(input_spec, 1, config, output_gain=1.0, input_size=input_size)

    def call(self, inputs: Inputs, step_type: Any = (), network_state: Any = ()) -> Any:
        """Returns the values, [batch], and the unchanged state that TF-Agents expects with them."""
        return self.outputs(inputs.features)[..., 0], network_state


class Actor(Perceptron):
    """The policy. Wherever it has something for each leaf, that is a dict by the leaves' names."""

    def __init__(self, input_spec: Inputs, leaves: Sequence[Leaf], config: PpoConfig) -> None:
        heads = [make_head(leaf, config) for leaf in leaves]
        super().__init__(
            input_spec,
            sum(head.size for head in heads),
            config,
            output_gain=_ACTOR_OUTPUT_GAIN,
            input_size=input_spec.features.shape[0],
        )
        self._heads = {leaf.field.name: head for leaf, head in zip(leaves, heads, strict=True)}

    @property
    def action_spec(self) -> dict[str, Any]:
        """An action as the loss takes it."""
        return {name: head.action_spec for name, head in self._heads.items()}

    @property
    def noise_specs(self) -> list[tf.TensorSpec]:
        """The policy's inputs for the one or two kinds of noise that `act` takes."""
        sizes: collections.Counter[str] = collections.Counter()
        for head in self._heads.values():
            sizes[head.noise_name] += head.size
        return [tf.TensorSpec((None, size), tf.float32, name) for name, size in sizes.items()]

    @property
    def constants(self) -> Variables:
        """The variables that no gradient changes, by their names in checkpoints."""
        variables: Variables = {}
        for head in self._heads.values():
            variables |= head.constants
        return variables

    def named_variables(self, prefix: str) -> Variables:
        """Returns the weights of the perceptron and of the heads."""
        variables = super().named_variables(prefix)
        for head in self._heads.values():
            variables |= head.trained
        return variables

    def call(self, inputs: Inputs, step_type: Any = (), network_state: Any = ()) -> Any:
        """Returns the distributions, and the unchanged state that TF-Agents expects with them."""
        outputs = self._outputs_by_leaf(inputs)
        distributions = {
            name: head.distribution(outputs[name]) for name, head in self._heads.items()
        }
        return distributions, network_state

    def act(
        self, inputs: Inputs, noises: Sequence[tf.Tensor]
    ) -> tuple[dict[str, tf.Tensor], tf.Tensor]:
        """Returns the actions that noise of `noise_specs` gives, and their log probabilities."""
        outputs = self._outputs_by_leaf(inputs)
        noise_by_leaf: dict[str, tf.Tensor] = {}
        for spec, noise in zip(self.noise_specs, noises, strict=True):
            noise_by_leaf |= _share_out(noise, self._heads_that_take(spec.name))
        actions = {}
        log_probabilities = []
        for name, head in self._heads.items():
            actions[name], log_probability = head.act(outputs[name], noise_by_leaf[name])
            log_probabilities.append(log_probability)
        return actions, tf.add_n(log_probabilities)

    def from_replay(self, rows: Columns, at: np.ndarray) -> dict[str, np.ndarray]:
        """Returns the actions of the rows with the indices `at`, as the loss takes them."""
        return {name: head.from_replay(rows[name][at]) for name, head in self._heads.items()}

    def _outputs_by_leaf(self, inputs: Inputs) -> dict[str, tf.Tensor]:
        """Each head's share of the outputs, in which no illegal option has any probability."""
        outputs = _share_out(self.outputs(inputs.features), self._heads)
        if tf.is_tensor(inputs.legal):
            categorical_heads = self._heads_that_take(GUMBEL_NOISE)
            for name, legal in _share_out(inputs.legal, categorical_heads).items():
                outputs[name] = tf.where(legal > 0, outputs[name], FORBIDDEN_LOGIT)
        return outputs

    def _heads_that_take(self, noise_name: str) -> dict[str, Head]:
        return {name: head for name, head in self._heads.items() if head.noise_name == noise_name}


def _share_out(values: tf.Tensor, heads: Mapping[str, Head]) -> dict[str, tf.Tensor]:
    """Splits [batch, the heads' sizes together] into the columns of each head."""
    sizes = [head.size for head in heads.values()]
    parts = tf.split(values, sizes, axis=1) if len(sizes) > 1 else [values]
    return dict(zip(heads, parts, strict=True))
