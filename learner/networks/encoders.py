"""The convolutional networks that turn an image into a vector, one for each `agent.encoder`."""

import math
from typing import NamedTuple

import tensorflow as tf

from .layers import Layer


class _Convolution(NamedTuple):
    filters: int
    kernel_size: int
    stride: int


_RELU_GAIN = math.sqrt(2)
_PLAIN_CONVOLUTIONS = {
    "simple": (_Convolution(16, 8, 4), _Convolution(32, 4, 2)),
    "nature_cnn": (_Convolution(32, 8, 4), _Convolution(64, 4, 2), _Convolution(64, 3, 1)),
}
# Each stage of the ResNet is a convolution, a max-pool, and residual units of two convolutions.
_RESNET_STAGE_FILTERS = (16, 32, 32)
_RESIDUAL_UNITS_PER_STAGE = 2
_OUTPUT_SIZES = {"simple": 256, "nature_cnn": 512, "resnet": 256}


class Encoder:
    """Some convolutions and then one dense layer.

    Attributes:
        layers: All of its layers, numbered in the order in which they are applied.
    """

    def __init__(self, kind: str, height: int, width: int, channels: int) -> None:
        """`kind` is "simple", "nature_cnn" or "resnet"."""
        self._is_resnet = kind not in _PLAIN_CONVOLUTIONS
        if self._is_resnet:
            self._convolutions = _resnet_layers(channels)
        else:
            self._convolutions = _plain_layers(_PLAIN_CONVOLUTIONS[kind], channels)
        blank_image = tf.zeros((1, height, width, channels))
        convolved_size = self._convolve(blank_image).shape[1]
        self._dense = Layer((convolved_size, _OUTPUT_SIZES[kind]), _RELU_GAIN)
        self.layers = dict(enumerate([*self._convolutions, self._dense]))

    def __call__(self, images: tf.Tensor) -> tf.Tensor:
        """Turns [batch, height, width, channels] into [batch, features]."""
        return tf.nn.relu(self._dense(self._convolve(images)))

    def _convolve(self, images: tf.Tensor) -> tf.Tensor:
        """The output of the last convolution, flattened."""
        maps = self._apply_resnet(images) if self._is_resnet else self._apply_plain(images)
        return tf.reshape(maps, (-1, math.prod(maps.shape[1:])))

    def _apply_plain(self, maps: tf.Tensor) -> tf.Tensor:
        for convolution in self._convolutions:
            maps = tf.nn.relu(convolution(maps))
        return maps

    def _apply_resnet(self, maps: tf.Tensor) -> tf.Tensor:
        convolutions = iter(self._convolutions)
        for _ in _RESNET_STAGE_FILTERS:
            entry = next(convolutions)
            maps = tf.nn.max_pool2d(entry(maps), ksize=3, strides=2, padding="VALID")
            for _ in range(_RESIDUAL_UNITS_PER_STAGE):
                first = next(convolutions)
                second = next(convolutions)
                hidden = first(tf.nn.relu(maps))
                maps += second(tf.nn.relu(hidden))
        return tf.nn.relu(maps)


def _plain_layers(convolutions: tuple[_Convolution, ...], channels: int) -> list[Layer]:
    layers = []
    for filters, kernel_size, stride in convolutions:
        layers.append(Layer((kernel_size, kernel_size, channels, filters), _RELU_GAIN, stride))
        channels = filters
    return layers


def _resnet_layers(channels: int) -> list[Layer]:
    layers = []
    for filters in _RESNET_STAGE_FILTERS:
        for _ in range(1 + 2 * _RESIDUAL_UNITS_PER_STAGE):
            layers.append(Layer((3, 3, channels, filters), stride=1, padding="SAME"))
            channels = filters
    return layers
