"""An observation of any space as one vector of floats."""

import math
from collections.abc import Sequence

import numpy as np
import tensorflow as tf
from gymnasium import spaces

from sluice_core import policy
from sluice_core.spaces import Leaf

from .normalizers import RunningMoments
from .windows import Columns


class Features:
    """Categories become one-hot, bytes are scaled to [0, 1], and numbers may be normalized."""

    def __init__(self, leaves: Sequence[Leaf], *, normalize: bool) -> None:
        self._leaves = leaves
        self.signature = [
            tf.TensorSpec(
                (None, *leaf.field.shape),
                policy.input_dtype(leaf.field.dtype),
                policy.observation_input(index),
            )
            for index, leaf in enumerate(leaves)
        ]
        self._moments = {
            leaf.field.name: RunningMoments((math.prod(leaf.field.shape),))
            for leaf in leaves
            if normalize and isinstance(leaf.space, spaces.Box) and leaf.field.dtype != "uint8"
        }
        self.variables = {
            f"normalizer/{name}/{key}": variable
            for name, moments in self._moments.items()
            for key, variable in moments.variables.items()
        }
        self.size = self([tf.zeros((1, *s.shape[1:]), s.dtype) for s in self.signature]).shape[1]

    def select(self, rows: Columns, at: np.ndarray) -> tuple[np.ndarray, ...]:
        """The observations of some rows, as the networks take them."""
        return tuple(policy.as_input(rows[leaf.field.name].take(at, 0)) for leaf in self._leaves)

    def update(self, rows: Columns, at: np.ndarray) -> None:
        for name, moments in self._moments.items():
            moments.update(rows[name][at].reshape(len(at), *moments.variables["mean"].shape))

    def __call__(self, observation: Sequence[tf.Tensor]) -> tf.Tensor:
        parts = map(self._encode, self._leaves, observation)
        return tf.concat(list(parts), axis=1)

    def _encode(self, leaf: Leaf, values: tf.Tensor) -> tf.Tensor:
        space = leaf.space
        flat = tf.reshape(tf.cast(values, tf.float32), (-1, math.prod(leaf.field.shape)))
        if isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
            sizes = np.ravel(space.n if isinstance(space, spaces.Discrete) else space.nvec)
            starts = np.ravel(space.start).astype(np.int64)
            choices = np.concatenate([s + np.arange(n) for s, n in zip(starts, sizes, strict=True)])
            columns = np.repeat(np.arange(len(sizes)), sizes)
            whole = tf.reshape(tf.cast(values, tf.int64), (-1, len(sizes)))
            return tf.cast(tf.equal(tf.gather(whole, columns, axis=1), choices), tf.float32)
        if leaf.field.name in self._moments:
            return self._moments[leaf.field.name].normalize(flat)
        if leaf.field.dtype == "uint8":
            return flat / float(max(space.high.max(), 1))
        return flat
