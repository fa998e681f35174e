"""An observation of any space as one vector of floats."""

import math
from collections.abc import Sequence

import numpy as np
import tensorflow as tf
from gymnasium import spaces

from sluice_client.reading.decoding import Columns
from sluice_core.policies import policy
from sluice_core.spaces import images
from sluice_core.spaces.leaves import Leaf, input_dtype

from . import layers
from .encoders import Encoder
from .normalizers import RunningMoments


def signature(leaves: Sequence[Leaf]) -> list[tf.TensorSpec]:
    return [
        tf.TensorSpec(
            (None, *leaf.stacked.shape),
            input_dtype(leaf.field.dtype),
            policy.observation_input(index),
        )
        for index, leaf in enumerate(leaves)
    ]


class Features:
    """Categories become one-hot, bytes are scaled to [0, 1], and numbers may be normalized.

    Images go through an encoder, whose weights are `trained`.
    """

    def __init__(
        self, leaves: Sequence[Leaf], encoder: str, *, normalize: bool, name: str = "encoder"
    ) -> None:
        self._leaves = leaves
        self.signature = signature(leaves)
        kinds = images.choose_encoders(leaves, encoder)
        self._encoders = {
            leaf.field.name: Encoder(kinds[leaf.field.name], *_image_shape(leaf))
            for leaf in leaves
            if leaf.field.name in kinds
        }
        self._moments = {
            leaf.field.name: RunningMoments((math.prod(leaf.field.shape),))
            for leaf in leaves
            if normalize and isinstance(leaf.space, spaces.Box)
            if leaf.field.dtype != "uint8" and leaf.field.name not in kinds
        }
        self.trained: layers.Variables = {}
        for field, network in self._encoders.items():
            self.trained |= layers.named(f"{name}/{field}", network.layers)
        self.statistics = {
            f"normalizer/{field}/{key}": variable
            for field, moments in self._moments.items()
            for key, variable in moments.variables.items()
        }
        self.size = self([tf.zeros((1, *s.shape[1:]), s.dtype) for s in self.signature]).shape[1]

    def update(self, rows: Columns, at: np.ndarray) -> None:
        for name, moments in self._moments.items():
            moments.update(rows[name][at].reshape(len(at), *moments.variables["mean"].shape))

    def __call__(self, observation: Sequence[tf.Tensor]) -> tf.Tensor:
        parts = map(self._encode, self._leaves, observation)
        return tf.concat(list(parts), axis=1)

    def _encode(self, leaf: Leaf, values: tf.Tensor) -> tf.Tensor:
        name = leaf.field.name
        if name in self._encoders:
            return self._encoders[name](_scaled(leaf, _channels_last(leaf, values)))
        frames = self._encode_frames(leaf, tf.reshape(values, (-1, math.prod(leaf.field.shape))))
        return tf.reshape(frames, (-1, leaf.frames * frames.shape[1]))

    def _encode_frames(self, leaf: Leaf, flat: tf.Tensor) -> tf.Tensor:
        space = leaf.space
        if isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
            sizes = np.ravel(space.n if isinstance(space, spaces.Discrete) else space.nvec)
            starts = np.ravel(space.start).astype(np.int64)
            choices = np.concatenate([s + np.arange(n) for s, n in zip(starts, sizes, strict=True)])
            columns = np.repeat(np.arange(len(sizes)), sizes)
            whole = tf.cast(flat, tf.int64)
            return tf.cast(tf.equal(tf.gather(whole, columns, axis=1), choices), tf.float32)
        if leaf.field.name in self._moments:
            return self._moments[leaf.field.name].normalize(tf.cast(flat, tf.float32))
        return _scaled(leaf, flat)


def _scaled(leaf: Leaf, values: tf.Tensor) -> tf.Tensor:
    values = tf.cast(values, tf.float32)
    if leaf.field.dtype == "uint8" or (leaf.field.dtype[0] == "u" and images.is_image(leaf.space)):
        return values / float(max(leaf.space.high.max(), 1))
    return values


def _image_shape(leaf: Leaf) -> tuple[int, int, int]:
    height, width = (leaf.field.shape[axis] for axis in images.axes(leaf.field.shape))
    return height, width, math.prod(leaf.stacked.shape) // (height * width)


def _channels_last(leaf: Leaf, values: tf.Tensor) -> tf.Tensor:
    outer = len(values.shape) - len(leaf.field.shape)
    plane = [outer + axis for axis in images.axes(leaf.field.shape)]
    others = [axis for axis in range(1, len(values.shape)) if axis not in plane]
    return tf.reshape(tf.transpose(values, [0, *plane, *others]), (-1, *_image_shape(leaf)))
