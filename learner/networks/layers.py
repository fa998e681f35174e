"""Layers whose precision is chosen when they are traced, which Keras fixes when they are made.

So one set of float32 weights serves both a bfloat16 update and the float32 policy.
"""

import contextlib
import threading
from collections.abc import Iterator, Mapping
from typing import Any

import tensorflow as tf

Variables = dict[str, tf.Variable]

_tracing = threading.local()


@contextlib.contextmanager
def precision(*, mixed: bool) -> Iterator[None]:
    _tracing.mixed = mixed
    try:
        yield
    finally:
        _tracing.mixed = False


class Layer(tf.Module):
    """Dense, or with a `stride` a convolution. With a `gain` its weights start orthogonal."""

    def __init__(
        self,
        shape: tuple[int, ...],
        gain: float | None = None,
        stride: int | None = None,
        padding: str = "VALID",
    ) -> None:
        super().__init__()
        initializers = tf.keras.initializers
        start = initializers.Orthogonal(gain) if gain else initializers.GlorotUniform()
        self.kernel = tf.Variable(start(shape))
        self.bias = tf.Variable(tf.zeros(shape[-1]))
        self._stride, self._padding = stride, padding

    def __call__(self, inputs: tf.Tensor) -> tf.Tensor:
        dtype = tf.bfloat16 if getattr(_tracing, "mixed", False) else tf.float32
        inputs, kernel = tf.cast(inputs, dtype), tf.cast(self.kernel, dtype)
        if self._stride is None:
            product = tf.matmul(inputs, kernel)
        else:
            product = tf.nn.conv2d(inputs, kernel, self._stride, self._padding)
        return tf.nn.bias_add(tf.cast(product, tf.float32), self.bias)


class Gru(tf.Module):
    """One step of a gated recurrent unit."""

    def __init__(self, inputs: int, size: int) -> None:
        super().__init__()
        self.layers = {
            "input": Layer((inputs, 3 * size), 1.0),
            "state": Layer((size, 3 * size), 1.0),
        }

    def __call__(self, inputs: tf.Tensor, state: tf.Tensor) -> tf.Tensor:
        keep, reset, new = tf.split(self.layers["input"](inputs), 3, axis=1)
        kept, resets, old = tf.split(self.layers["state"](state), 3, axis=1)
        share = tf.sigmoid(keep + kept + 1.0)  # It starts out inclined to remember.
        return share * state + (1 - share) * tf.tanh(new + tf.sigmoid(reset + resets) * old)

    def unroll(self, inputs: tf.Tensor, stored: tf.Tensor, carried: tf.Tensor) -> tf.Tensor:
        """The state after each step of some sequences, flat like `inputs`.

        `stored` [sequences, steps, size] is the state that each step was taken from. It is used at
        a sequence's start, and wherever the state is not `carried` from the step before.
        """
        sequences, steps, size = stored.shape
        state, states = stored[:, 0], []
        for step, now in enumerate(tf.unstack(tf.reshape(inputs, (sequences, steps, -1)), axis=1)):
            state = self(now, tf.where(carried[:, step, None], state, stored[:, step]))
            states.append(state)
        return tf.reshape(tf.stack(states, axis=1), (-1, size))


def named(prefix: str, layers: Mapping[Any, Layer]) -> Variables:
    """The names that checkpoints use."""
    return {
        f"{prefix}/{key}/{name}": getattr(layer, name)
        for key, layer in layers.items()
        for name in ("kernel", "bias")
    }
