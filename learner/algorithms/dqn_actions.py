"""Numbers every combination of an action's discrete choices, so that DQN can value each.

A `Discrete` is one choice, and so is each entry of a `MultiDiscrete` or a `MultiBinary`. The
numbers count from 0, and the last choice changes fastest.
"""

import math
from collections.abc import Mapping, Sequence

import numpy as np
import tensorflow as tf

from sluice_core.spaces.actions import choice_sizes, first_options
from sluice_core.spaces.leaves import Leaf


class NumberedActions:
    """Converts between an action's arrays, as replay stores them, and its number.

    Attributes:
        count: How many actions there are.
    """

    def __init__(self, leaves: Sequence[Leaf]) -> None:
        self._fields = [leaf.field for leaf in leaves]
        self._sizes = np.concatenate([choice_sizes(leaf.space) for leaf in leaves])
        self._first_options = np.concatenate([first_options(leaf.space) for leaf in leaves])
        self.count = math.prod(self._sizes.tolist())
        self._strides = self.count // self._sizes.cumprod()
        # [count, choices]: the value of each choice in each action.
        numbers = np.arange(self.count)[:, None]
        self._values = numbers // self._strides % self._sizes + self._first_options

    def from_replay(self, batch: Mapping[str, tf.Tensor]) -> tf.Tensor:
        """Returns the number of each action among a batch's columns."""
        parts = [
            tf.reshape(tf.cast(batch[field.name], tf.int64), (-1, math.prod(field.shape)))
            for field in self._fields
        ]
        options = tf.concat(parts, axis=1) - self._first_options
        return tf.reduce_sum(options * self._strides, axis=1)

    def to_replay(self, numbers: tf.Tensor) -> dict[str, tf.Tensor]:
        """Returns each array of the actions with these numbers, by its column's name."""
        columns = {}
        start = 0
        for field in self._fields:
            end = start + math.prod(field.shape)
            values = self._values[:, start:end].reshape(self.count, *field.shape)
            columns[field.name] = tf.gather(values, numbers)
            start = end
        return columns

    def legal(self, legal_options: tf.Tensor) -> tf.Tensor:
        """Turns a mask of each choice's options, of 0.0 and 1.0, into one of [batch, count].

        Where no action is legal, as may be so after an episode's end, it gives all as legal.
        """
        joint, *others = tf.split(legal_options, self._sizes.tolist(), axis=1)
        for options in others:
            pairs = joint[:, :, None] * options[:, None, :]
            joint = tf.reshape(pairs, (-1, joint.shape[1] * options.shape[1]))
        has_none = 1 - tf.reduce_max(joint, axis=1, keepdims=True)
        return joint + has_none


def draw_legal(legal: tf.Tensor, uniform_noise: tf.Tensor) -> tf.Tensor:
    """Returns the number of a random legal action for each row of a mask, all equally likely.

    Args:
        legal: 1.0 for each legal action, and 0.0 for any other: [batch, actions].
        uniform_noise: From 0 to 1: [batch].
    """
    legal_count = tf.reduce_sum(legal, axis=1)
    skipped = tf.minimum(tf.floor(uniform_noise * legal_count), legal_count - 1)
    comes_before = tf.cumsum(legal, axis=1) <= skipped[:, None]
    return tf.cast(tf.reduce_sum(tf.cast(comes_before, tf.float32), axis=1), tf.int64)
