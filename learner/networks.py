"""The multilayer perceptrons that the agents are made of, and their optimizers."""

import itertools
from collections.abc import Iterable
from typing import Any

import tensorflow as tf
from tf_agents.networks import network

from sluice_core.config_agents import DqnConfig, PpoConfig, SacConfig

from . import layers
from .layers import Layer, Variables


class Perceptron(network.Network):
    """Subclasses give `call` the meaning that their agent expects of `outputs`."""

    def __init__(
        self,
        input_spec: Any,
        output_size: int,
        config: PpoConfig | SacConfig | DqnConfig,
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


class Optimizer:
    """Adam for some variables, with its state made at once so that a checkpoint can fill it."""

    def __init__(
        self,
        name: str,
        trained: Variables,
        learning_rate: Any,
        epsilon: float,
        max_norm: float | None = None,
    ) -> None:
        self.trained, self._max_norm = list(trained.values()), max_norm
        # The legacy optimizer's update is one fused op.
        self.adam = tf.keras.optimizers.legacy.Adam(learning_rate, epsilon=epsilon)
        self.adam._create_all_weights(self.trained)
        self.state = {f"{name}/iterations": self.adam.iterations} | {
            f"{name}/{slot}/{key}": self.adam.get_slot(variable, slot)
            for key, variable in trained.items()
            for slot in ("m", "v")
        }

    def descend(self, tape: tf.GradientTape, loss: tf.Tensor) -> None:
        """`loss` is this replica's share of the whole batch's."""
        gradients = tape.gradient(loss, self.trained)
        if (replica := tf.distribute.get_replica_context()).num_replicas_in_sync > 1:
            gradients = replica.all_reduce("sum", gradients)  # Before clipping, as on one device.
        if self._max_norm is not None:
            gradients, _ = tf.clip_by_global_norm(gradients, self._max_norm)
        pairs = zip(gradients, self.trained, strict=True)
        self.adam.apply_gradients(pairs, experimental_aggregate_gradients=False)


def blend(targets: Iterable[tf.Variable], sources: Iterable[tf.Variable], share: float) -> None:
    for target, source in zip(targets, sources, strict=True):
        target.assign(source if share == 1 else target + share * (source - target))
