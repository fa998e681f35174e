"""The multilayer perceptrons that the agents are made of, and their optimizers."""

import itertools
from typing import Any

import tensorflow as tf
from tf_agents.networks import network

from sluice_core.algorithms.declaration import BuiltInNetworks

from . import layers
from .layers import Layer, Variables


class Perceptron(network.Network):
    """Subclasses give `call` the meaning that their agent expects of `outputs`."""

    def __init__(
        self,
        input_spec: Any,
        output_size: int,
        config: BuiltInNetworks,
        output_gain: float | None = None,
        input_size: int | None = None,
    ) -> None:
        """With an `output_gain`, the weights start orthogonal, as PPO's usually do."""
        super().__init__(input_tensor_spec=input_spec)
        input_size = input_size or sum(spec.shape[0] for spec in tf.nest.flatten(input_spec))
        sizes = (input_size, *config.hidden_sizes)
        hidden = [Layer(shape, output_gain and 2**0.5) for shape in itertools.pairwise(sizes)]
        self._stack = [*hidden, Layer((sizes[-1], output_size), output_gain)]
        self._activation = getattr(tf.nn, config.activation)

    def outputs(self, inputs: tf.Tensor) -> tf.Tensor:
        for layer in self._stack[:-1]:
            inputs = self._activation(layer(inputs))
        return self._stack[-1](inputs)

    def named_variables(self, prefix: str) -> Variables:
        return layers.named(prefix, dict(enumerate(self._stack)))


class ValueNetwork(Perceptron):
    """One number for an observation, or for a pair of an observation and an action."""

    def call(self, inputs: Any, step_type: Any = (), network_state: Any = ()) -> Any:
        return self.outputs(tf.concat(tf.nest.flatten(inputs), axis=-1))[..., 0], network_state
