"""Turns an observation of any space into one vector of floats, which a perceptron can take.

An observation is given as a list of arrays, its leaves: one for each space at the bottom of a nest
of `Dict` and `Tuple` spaces, or just one if its space is not nested.
"""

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
    """Returns the specs of a batch of observations, under the names that actors feed them by."""
    return [
        tf.TensorSpec(
            (None, *leaf.stacked.shape),
            input_dtype(leaf.field.dtype),
            policy.observation_input(index),
        )
        for index, leaf in enumerate(leaves)
    ]


class Features:
    """The first stage of every built-in network, which encodes each leaf and joins the results.

    Images go through an encoder, categories become one-hot, bytes are scaled to [0, 1], and other
    numbers may be normalized.

    Attributes:
        signature: The specs of the observations that it takes.
        size: The length of the vector that it gives.
        encoder_weights: The only variables here that gradients change. It is empty if no leaf has
            an encoder.
        statistics: The normalizers' variables, which no gradient changes.
    """

    def __init__(
        self, leaves: Sequence[Leaf], encoder: str, *, normalize: bool, name: str = "encoder"
    ) -> None:
        """`encoder` is `agent.encoder`, and `name` begins the names in `encoder_weights`."""
        self._leaves = leaves
        self._encoders: dict[str, Encoder] = {}
        self._moments: dict[str, RunningMoments] = {}
        self.signature = signature(leaves)
        self.encoder_weights: layers.Variables = {}
        self.statistics: layers.Variables = {}
        encoder_kinds = images.choose_encoders(leaves, encoder)
        for leaf in leaves:
            column = leaf.field.name
            if column in encoder_kinds:
                network = Encoder(encoder_kinds[column], *_image_shape(leaf))
                self._encoders[column] = network
                self.encoder_weights |= layers.named_variables(f"{name}/{column}", network.layers)
            elif normalize and isinstance(leaf.space, spaces.Box) and leaf.field.dtype != "uint8":
                moments = RunningMoments((math.prod(leaf.field.shape),))
                self._moments[column] = moments
                self.statistics |= moments.named_variables(f"normalizer/{column}")
        blank = [tf.zeros((1, *spec.shape[1:]), spec.dtype) for spec in self.signature]
        self.size = self(blank).shape[1]

    def __call__(self, observation: Sequence[tf.Tensor]) -> tf.Tensor:
        """Returns the features of a batch of observations, [batch, size]."""
        parts = list(map(self._encode, self._leaves, observation))
        return tf.concat(parts, axis=1)

    def update_normalizers(self, rows: Columns, indices: np.ndarray) -> None:
        """Adds the observations in the rows at `indices` to the running statistics."""
        for column, moments in self._moments.items():
            frames = rows[column][indices]
            moments.update(frames.reshape(len(indices), *moments.variables["mean"].shape))

    def _encode(self, leaf: Leaf, values: tf.Tensor) -> tf.Tensor:
        """One leaf's part of the features."""
        column = leaf.field.name
        if column in self._encoders:
            pixels = _as_floats(leaf, _channels_last(leaf, values))
            return self._encoders[column](pixels)
        # The frames of a stack are encoded one by one, so that they share their statistics.
        frames = tf.reshape(values, (-1, math.prod(leaf.field.shape)))
        if isinstance(leaf.space, spaces.Discrete | spaces.MultiDiscrete):
            encoded = _one_hot(leaf.space, frames)
        elif column in self._moments:
            encoded = self._moments[column].normalize(tf.cast(frames, tf.float32))
        else:
            encoded = _as_floats(leaf, frames)
        return tf.reshape(encoded, (-1, leaf.frames * encoded.shape[1]))


def _one_hot(space: spaces.Discrete | spaces.MultiDiscrete, frames: tf.Tensor) -> tf.Tensor:
    """One output for each value that each of the space's dimensions can take."""
    sizes = np.ravel(space.n if isinstance(space, spaces.Discrete) else space.nvec)
    starts = np.ravel(space.start).astype(np.int64)
    ranges = [start + np.arange(size) for start, size in zip(starts, sizes, strict=True)]
    value_of_output = np.concatenate(ranges)
    dimension_of_output = np.repeat(np.arange(len(sizes)), sizes)
    repeated = tf.gather(tf.cast(frames, tf.int64), dimension_of_output, axis=1)
    return tf.cast(tf.equal(repeated, value_of_output), tf.float32)


def _as_floats(leaf: Leaf, values: tf.Tensor) -> tf.Tensor:
    """Casts to float32, and scales bytes and unsigned pixels to [0, 1]."""
    floats = tf.cast(values, tf.float32)
    is_unsigned_image = leaf.field.dtype.startswith("uint") and images.is_image(leaf.space)
    if leaf.field.dtype == "uint8" or is_unsigned_image:
        return floats / float(max(leaf.space.high.max(), 1))
    return floats


def _image_shape(leaf: Leaf) -> tuple[int, int, int]:
    """The height, width and channels of an image. Stacked frames count as more channels."""
    height, width = (leaf.field.shape[axis] for axis in images.axes(leaf.field.shape))
    channels = math.prod(leaf.stacked.shape) // (height * width)
    return height, width, channels


def _channels_last(leaf: Leaf, values: tf.Tensor) -> tf.Tensor:
    """A batch of images as [batch, height, width, channels], whatever the order of their axes."""
    rank = len(values.shape)
    outer_rank = rank - len(leaf.field.shape)  # The batch's axis, and the stack's if there is one.
    plane_axes = [outer_rank + axis for axis in images.axes(leaf.field.shape)]
    channel_axes = [axis for axis in range(1, rank) if axis not in plane_axes]
    transposed = tf.transpose(values, [0, *plane_axes, *channel_axes])
    return tf.reshape(transposed, (-1, *_image_shape(leaf)))
