"""Dense, convolutional and recurrent layers whose precision is chosen each time they are traced.

Keras fixes a layer's precision when the layer is made. With these, one set of float32 weights
serves both a bfloat16 update and the float32 policy.
"""

import contextlib
import threading
from collections.abc import Iterator, Mapping
from typing import Any

import tensorflow as tf

# Variables by the names that they have in checkpoints.
Variables = dict[str, tf.Variable]

# Added to a GRU's update gate, so that the unit starts out inclined to remember.
_UPDATE_GATE_BIAS = 1.0

# Each device's part of an update is traced in a thread of its own.
_tracing = threading.local()


@contextlib.contextmanager
def precision(*, mixed: bool) -> Iterator[None]:
    """Makes the layers that this thread calls inside it multiply in bfloat16, if `mixed`."""
    _tracing.mixed = mixed
    try:
        yield
    finally:
        _tracing.mixed = False


class Layer(tf.Module):
    """A dense or convolutional layer with a bias and no activation. Its output is float32."""

    def __init__(
        self,
        shape: tuple[int, ...],
        gain: float | None = None,
        stride: int | None = None,
        padding: str = "VALID",
    ) -> None:
        """Makes the weights.

        Args:
            shape: The shape of the kernel. It is [inputs, outputs] for a dense layer, and
                [height, width, inputs, outputs] for a convolution.
            gain: If given, the kernel starts as a random orthogonal matrix times this. Otherwise
                it starts Glorot-uniform.
            stride: If given, the layer is a convolution with this stride.
            padding: How a convolution pads its input, "VALID" or "SAME". A dense layer ignores it.
        """
        super().__init__()
        initializers = tf.keras.initializers
        initializer = initializers.Orthogonal(gain) if gain else initializers.GlorotUniform()
        self.kernel = tf.Variable(initializer(shape))
        self.bias = tf.Variable(tf.zeros(shape[-1]))
        self._stride = stride
        self._padding = padding

    def __call__(self, inputs: tf.Tensor) -> tf.Tensor:
        """Applies the layer to a batch, in the current `precision`."""
        dtype = tf.bfloat16 if getattr(_tracing, "mixed", False) else tf.float32
        inputs = tf.cast(inputs, dtype)
        kernel = tf.cast(self.kernel, dtype)
        if self._stride is None:
            product = tf.matmul(inputs, kernel)
        else:
            product = tf.nn.conv2d(inputs, kernel, self._stride, self._padding)
        return tf.nn.bias_add(tf.cast(product, tf.float32), self.bias)


class Gru(tf.Module):
    """A gated recurrent unit.

    Attributes:
        layers: Its two dense layers. Each computes its part of both gates and of the candidate.
    """

    def __init__(self, input_size: int, state_size: int) -> None:
        super().__init__()
        self.layers = {
            "input": Layer((input_size, 3 * state_size), gain=1.0),
            "state": Layer((state_size, 3 * state_size), gain=1.0),
        }

    def __call__(self, inputs: tf.Tensor, state: tf.Tensor) -> tf.Tensor:
        """Returns the state after one step, [batch, state_size]."""
        input_update, input_reset, input_new = tf.split(self.layers["input"](inputs), 3, axis=1)
        state_update, state_reset, state_new = tf.split(self.layers["state"](state), 3, axis=1)
        update_gate = tf.sigmoid(input_update + state_update + _UPDATE_GATE_BIAS)
        reset_gate = tf.sigmoid(input_reset + state_reset)
        candidate = tf.tanh(input_new + reset_gate * state_new)
        return update_gate * state + (1 - update_gate) * candidate

    def unroll(
        self, inputs: tf.Tensor, stored_states: tf.Tensor, follows_previous: tf.Tensor
    ) -> tf.Tensor:
        """Returns the state after each step of some sequences, [sequences * steps, state_size].

        Args:
            inputs: [sequences * steps, input_size].
            stored_states: The state that the actor had before each step, [sequences, steps,
                state_size]. A sequence starts from it, as does a step that does not follow on.
            follows_previous: Whether a step goes on from the step before it, [sequences, steps].
        """
        sequences, steps, state_size = stored_states.shape
        inputs_by_step = tf.unstack(tf.reshape(inputs, (sequences, steps, -1)), axis=1)
        state = stored_states[:, 0]
        states = []
        for step, step_inputs in enumerate(inputs_by_step):
            previous_state = tf.where(
                follows_previous[:, step, None], state, stored_states[:, step]
            )
            state = self(step_inputs, previous_state)
            states.append(state)
        return tf.reshape(tf.stack(states, axis=1), (-1, state_size))


def named_variables(prefix: str, layers: Mapping[Any, Layer]) -> Variables:
    """Returns the layers' weights as `PREFIX/KEY/kernel` and `PREFIX/KEY/bias`."""
    variables = {}
    for key, layer in layers.items():
        variables[f"{prefix}/{key}/kernel"] = layer.kernel
        variables[f"{prefix}/{key}/bias"] = layer.bias
    return variables
