"""Converts between an action of one or more `Box` leaves and the one vector that SAC works on."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
import tensorflow as tf

from sluice_core.spaces.leaves import Leaf


class FlatActions:
    """Lays an action's arrays end to end, in units in which each entry's bounds are -1 and 1.

    Attributes:
        size: The length of that vector.
        is_free: For each of its entries, whether the bounds differ. Any other is always 0.
    """

    def __init__(self, leaves: Sequence[Leaf]) -> None:
        self._fields = [leaf.field for leaf in leaves]
        self._sizes = [math.prod(field.shape) for field in self._fields]
        low = np.concatenate([leaf.space.low.ravel() for leaf in leaves], dtype=np.float64)
        high = np.concatenate([leaf.space.high.ravel() for leaf in leaves], dtype=np.float64)
        self._center = ((high + low) / 2).astype(np.float32)
        self._radius = ((high - low) / 2).astype(np.float32)
        self.size = len(low)
        self.is_free = self._radius > 0

    def from_replay(self, batch: Mapping[str, tf.Tensor]) -> tf.Tensor:
        """Returns the actions among a batch's columns, as [batch, size]."""
        parts = [
            tf.reshape(batch[field.name], (-1, size))
            for field, size in zip(self._fields, self._sizes, strict=True)
        ]
        return tf.math.divide_no_nan(tf.concat(parts, axis=1) - self._center, self._radius)

    def to_replay(self, flat_actions: tf.Tensor) -> dict[str, tf.Tensor]:
        """Returns each leaf of [batch, size] in its own shape and units, by its column's name."""
        parts = tf.split(self._center + self._radius * flat_actions, self._sizes, axis=1)
        return {
            field.name: tf.reshape(part, (-1, *field.shape))
            for field, part in zip(self._fields, parts, strict=True)
        }
