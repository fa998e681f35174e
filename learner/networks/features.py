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
from sluice_core.algorithms.declaration import BuiltInNetworks
from sluice_core.policies import policy
from sluice_core.spaces import images
from sluice_core.spaces.leaves import Leaf, input_dtype

from . import layers
from .encoders import Encoder
from .scaled_leaf import ScaledLeaf, is_box
from .user_encoder import UserEncoder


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

    Quantities are scaled or normalized, images then go through an encoder, and categories become
    one-hot. A user's own encoder takes the place of all but the scaling, and gets all the leaves.

    Args:
        leaves: The arrays of an observation.
        config: The algorithm's config.
        normalize: Whether to standardize quantities by their running statistics.
        name: Begins the names of the encoders' variables.

    Attributes:
        signature: The specs of the observations that it takes.
        size: The length of the vector that it gives.
        encoder_weights: The only variables here that gradients change. It is empty if no leaf has
            an encoder.
        statistics: All its other variables, such as the normalizers'.
    """

    def __init__(
        self,
        leaves: Sequence[Leaf],
        config: BuiltInNetworks,
        *,
        normalize: bool,
        name: str = "encoder",
    ) -> None:
        self._leaves = leaves
        self._encoders: dict[str, Encoder] = {}
        self._scaled: dict[str, ScaledLeaf] = {}
        self._user_encoder: UserEncoder | None = None
        self.signature = signature(leaves)
        self.encoder_weights: layers.Variables = {}
        self.statistics: layers.Variables = {}
        encoder_kinds = images.choose_encoders(leaves, config.encoder_for_images)
        for leaf in filter(is_box, leaves):
            column = leaf.field.name
            is_pixels = column in encoder_kinds or leaf.field.dtype == "uint8"
            self._scaled[column] = ScaledLeaf(
                leaf,
                normalize=normalize and not is_pixels,
                use_bounds=config.scale_observations,
                owner=name,
            )
            self.statistics |= self._scaled[column].variables
            if column in encoder_kinds and not config.has_user_encoder:
                network = Encoder(encoder_kinds[column], *_image_shape(leaf))
                self._encoders[column] = network
                self.encoder_weights |= layers.named_variables(f"{name}/{column}", network.layers)
        if config.has_user_encoder:
            specs = [tf.TensorSpec(leaf.stacked.shape, _dtype_for_user(leaf)) for leaf in leaves]
            self._user_encoder = UserEncoder(config.encoder, leaves, specs, name)
            self.encoder_weights |= self._user_encoder.trainable
            self.statistics |= self._user_encoder.frozen
        blank = [tf.zeros((1, *spec.shape[1:]), spec.dtype) for spec in self.signature]
        self.size = self(blank).shape[1]

    def __call__(self, observation: Sequence[tf.Tensor]) -> tf.Tensor:
        """Returns the features of a batch of observations, [batch, size]."""
        if self._user_encoder is not None:
            return self._user_encoder(list(map(self._for_user, self._leaves, observation)))
        return tf.concat(list(map(self._encode, self._leaves, observation)), axis=1)

    def update_normalizers(self, rows: Columns, indices: np.ndarray) -> None:
        """Adds the observations in the rows at `indices` to the running statistics."""
        for column, scaled in self._scaled.items():
            scaled.update_statistics(rows[column], indices)

    def warn_of_loose_bounds(self, observation: Sequence[tf.Tensor]) -> None:
        """Warns of each leaf whose bounds are far wider than these typical observations."""
        for leaf, values in zip(self._leaves, observation, strict=True):
            if is_box(leaf):
                self._scaled[leaf.field.name].warn_of_loose_bounds(values)

    def _encode(self, leaf: Leaf, values: tf.Tensor) -> tf.Tensor:
        """One leaf's part of the features."""
        column = leaf.field.name
        if column in self._encoders:
            return self._encoders[column](self._pixels(leaf, values))
        if isinstance(leaf.space, spaces.Discrete | spaces.MultiDiscrete):
            frames = tf.reshape(values, (-1, math.prod(leaf.field.shape)))
            one_hot = _one_hot(leaf.space, frames)
            return tf.reshape(one_hot, (-1, leaf.frames * one_hot.shape[1]))
        floats = self._scaled[column](values) if is_box(leaf) else tf.cast(values, tf.float32)
        return tf.reshape(floats, (-1, math.prod(leaf.stacked.shape)))

    def _pixels(self, leaf: Leaf, values: tf.Tensor) -> tf.Tensor:
        """A batch of images as scaled floats, with their channels last."""
        scaled = self._scaled[leaf.field.name]
        if scaled.ignores_axis_order:  # Bytes are quicker to transpose than floats.
            return scaled(_channels_last(leaf, values))
        return _channels_last(leaf, scaled(values))

    def _for_user(self, leaf: Leaf, values: tf.Tensor) -> tf.Tensor:
        """One leaf as a user's encoder gets it."""
        if is_box(leaf):
            return self._scaled[leaf.field.name](values)
        return tf.cast(values, _dtype_for_user(leaf))


def _dtype_for_user(leaf: Leaf) -> tf.DType:
    """Categories stay integers, as an embedding takes them."""
    is_category = isinstance(leaf.space, spaces.Discrete | spaces.MultiDiscrete)
    return tf.int64 if is_category else tf.float32


def _one_hot(space: spaces.Discrete | spaces.MultiDiscrete, frames: tf.Tensor) -> tf.Tensor:
    """One output for each value that each of the space's dimensions can take."""
    sizes = np.ravel(space.n if isinstance(space, spaces.Discrete) else space.nvec)
    starts = np.ravel(space.start).astype(np.int64)
    ranges = [start + np.arange(size) for start, size in zip(starts, sizes, strict=True)]
    value_of_output = np.concatenate(ranges)
    dimension_of_output = np.repeat(np.arange(len(sizes)), sizes)
    repeated = tf.gather(tf.cast(frames, tf.int64), dimension_of_output, axis=1)
    return tf.cast(tf.equal(repeated, value_of_output), tf.float32)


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
