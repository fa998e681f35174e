"""The multilayer perceptrons that the built-in algorithms' actors and critics are made of."""

import itertools
import math
from typing import Any

import tensorflow as tf
from tf_agents.networks import network

from sluice_core.algorithms.declaration import BuiltInNetworks

from . import layers
from .layers import Layer, Variables

_HIDDEN_GAIN = math.sqrt(2)


class Perceptron(network.Network):
    """Dense layers with the config's `hidden_sizes` and `activation`, and then a linear one.

    To be given to a TF-Agents agent, it needs a subclass whose `call` turns `outputs` into what
    that agent expects, such as a distribution.
    """

    def __init__(
        self,
        input_spec: Any,
        output_size: int,
        config: BuiltInNetworks,
        output_gain: float | None = None,
        input_size: int | None = None,
    ) -> None:
        """Makes the weights.

        Args:
            input_spec: The spec of one example's input to `call`: a vector, or a nest of them.
            output_size: The width of the last layer.
            config: The algorithm's config.
            output_gain: If given, all layers start orthogonal, as PPO's usually do, and the last
                has this gain.
            input_size: The width of the input to `outputs`, if that is not all of `input_spec`.
        """
        super().__init__(input_tensor_spec=input_spec)
        input_size = input_size or sum(spec.shape[0] for spec in tf.nest.flatten(input_spec))
        sizes = (input_size, *config.hidden_sizes)
        hidden_gain = _HIDDEN_GAIN if output_gain else None
        hidden_layers = [Layer(shape, hidden_gain) for shape in itertools.pairwise(sizes)]
        output_layer = Layer((sizes[-1], output_size), output_gain)
        self._stack = [*hidden_layers, output_layer]
        self._activation = getattr(tf.nn, config.activation)

    def outputs(self, inputs: tf.Tensor) -> tf.Tensor:
        """Turns [batch, input_size] into [batch, output_size]."""
        for layer in self._stack[:-1]:
            inputs = self._activation(layer(inputs))
        return self._stack[-1](inputs)

    def named_variables(self, prefix: str) -> Variables:
        """Returns the weights under their names in checkpoints, such as `PREFIX/0/kernel`."""
        return layers.named_variables(prefix, dict(enumerate(self._stack)))


class ValueNetwork(Perceptron):
    """A critic, which gives one number for an observation, or for an observation and an action."""

    def call(self, inputs: Any, step_type: Any = (), network_state: Any = ()) -> Any:
        """Returns the values, [batch], and the unchanged state that TF-Agents expects with them."""
        joined = tf.concat(tf.nest.flatten(inputs), axis=-1)
        return self.outputs(joined)[..., 0], network_state
