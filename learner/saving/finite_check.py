"""Notices that training has diverged, before its weights are saved or published."""

import math

import tensorflow as tf

from ..networks.layers import Variables
from ..trainer import Diverged


class FiniteCheck:
    """Checks the losses and the weights after each round of updates.

    XLA drops TensorFlow's own checks, so this one runs outside the compiled updates. It looks at
    all the weights in one call, on their device, since fetching each would hold up the next round.
    """

    def __init__(self, weights: Variables) -> None:
        self._weights = {
            name: variable
            for name, variable in weights.items()
            if variable.dtype.is_floating or variable.dtype.is_complex
        }
        self._traced_are_finite = tf.function(self._are_finite, autograph=False)

    def __call__(self, losses: dict[str, float]) -> None:
        """Raises `Diverged`, with the name of the first loss or weight that is not finite."""
        for name, value in losses.items():
            if not math.isfinite(value):
                raise Diverged(name)
        are_finite = self._traced_are_finite().numpy()
        for name, is_finite in zip(self._weights, are_finite, strict=True):
            if not is_finite:
                raise Diverged(name)

    def _are_finite(self) -> tf.Tensor:
        """For each weight, whether all its values are finite."""
        return tf.convert_to_tensor(list(map(_is_finite, self._weights.values())), tf.bool)


def _is_finite(weight: tf.Variable) -> tf.Tensor:
    real_values = tf.abs(weight) if weight.dtype.is_complex else weight
    return tf.reduce_all(tf.math.is_finite(real_values))
