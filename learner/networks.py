"""The multilayer perceptrons that the agents are made of."""

from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf
from tf_agents.networks import network

from sluice_core.config import PpoConfig, SacConfig

Variables = dict[str, tf.Variable]


class Perceptron(network.Network):
    """Subclasses give `call` the meaning that their agent expects of `outputs`."""

    def __init__(
        self,
        input_spec: Any,
        output_size: int,
        config: PpoConfig | SacConfig,
        output_gain: float | None = None,
    ) -> None:
        """With an `output_gain`, the weights start orthogonal, as PPO's usually do."""
        super().__init__(input_tensor_spec=input_spec)

        def dense(size: int, activation: str | None, gain: float | None) -> tf.keras.layers.Dense:
            start = tf.keras.initializers.Orthogonal(gain) if gain else "glorot_uniform"
            return tf.keras.layers.Dense(size, activation, kernel_initializer=start)

        hidden_gain = output_gain and 2**0.5
        hidden = [dense(size, config.activation, hidden_gain) for size in config.hidden_sizes]
        self._stack = [*hidden, dense(output_size, None, output_gain)]

    def outputs(self, inputs: tf.Tensor) -> tf.Tensor:
        for layer in self._stack:
            inputs = layer(inputs)
        return inputs

    def named_variables(self, prefix: str) -> Variables:
        """Names that do not depend on Keras, for checkpoints."""
        return {
            f"{prefix}/{index}/{name}": getattr(layer, name)
            for index, layer in enumerate(self._stack)
            for name in ("kernel", "bias")
        }


class ValueNetwork(Perceptron):
    """One number for an observation, or for a pair of an observation and an action."""

    def call(self, inputs: Any, step_type: Any = (), network_state: Any = ()) -> Any:
        return self.outputs(tf.concat(tf.nest.flatten(inputs), axis=-1))[..., 0], network_state


def adam(learning_rate: Any, epsilon: float) -> Any:
    # The legacy optimizer is the one that SacAgent uses as it is, and its update is one fused op.
    return tf.keras.optimizers.legacy.Adam(learning_rate, epsilon=epsilon)


def optimizer_variables(prefix: str, optimizer: Any, trained: Variables) -> Variables:
    """Creates the optimizer's state now, so that a checkpoint can be loaded into it."""
    optimizer._create_all_weights(list(trained.values()))
    slots = {
        f"{prefix}/{slot}/{name}": optimizer.get_slot(variable, slot)
        for name, variable in trained.items()
        for slot in ("m", "v")
    }
    return {f"{prefix}/iterations": optimizer.iterations, **slots}


def mean_of_updates(
    update: Callable[[tf.Tensor], tf.Tensor], count: tf.Tensor, losses: int
) -> tf.Tensor:
    """Runs `update(0)` to `update(count - 1)` in one graph, and averages their losses.

    Over `tf.range`, XLA would compile anew for each count.
    """
    _, total = tf.while_loop(
        lambda done, _: done < count,
        lambda done, total: (done + 1, total + update(tf.cast(done, tf.int32))),
        (tf.zeros(()), tf.zeros(losses)),
    )
    return total / count


def worth_compiling(batch_size: int, variables: Sequence[tf.Variable]) -> bool:
    """XLA removes the cost of each op, but on a CPU its matrix products are the slower ones."""
    products = batch_size * sum(variable.shape.num_elements() for variable in variables)
    return bool(tf.config.list_logical_devices("GPU")) or products < 8e6
