"""Convolutional networks from an image to a vector."""

import math

import tensorflow as tf

from .layers import Layer

_GAIN = math.sqrt(2)
# The filters, kernel size and stride of each convolution.
_PLAIN = {
    "simple": ((16, 8, 4), (32, 4, 2)),
    "nature_cnn": ((32, 8, 4), (64, 4, 2), (64, 3, 1)),
}
_RESNET_FILTERS = (16, 32, 32)
_OUTPUTS = {"simple": 256, "nature_cnn": 512, "resnet": 256}


class Encoder:
    """Takes [batch, height, width, channels]."""

    def __init__(self, kind: str, height: int, width: int, channels: int) -> None:
        self._kind = kind
        self._convolutions: list[Layer] = []
        blank = tf.zeros((1, height, width, channels))
        if kind in _PLAIN:
            for filters, size, stride in _PLAIN[kind]:
                self._convolutions.append(Layer((size, size, channels, filters), _GAIN, stride))
                channels = filters
        else:
            for filters in _RESNET_FILTERS:
                for inputs in (channels, filters, filters, filters, filters):
                    self._convolutions.append(Layer((3, 3, inputs, filters), None, 1, "SAME"))
                channels = filters
        self._dense = Layer((self._convolve(blank).shape[1], _OUTPUTS[kind]), _GAIN)
        self.layers = dict(enumerate([*self._convolutions, self._dense]))

    def __call__(self, images: tf.Tensor) -> tf.Tensor:
        return tf.nn.relu(self._dense(self._convolve(images)))

    def _convolve(self, values: tf.Tensor) -> tf.Tensor:
        layers = iter(self._convolutions)
        if self._kind in _PLAIN:
            for layer in layers:
                values = tf.nn.relu(layer(values))
        else:
            for _ in _RESNET_FILTERS:
                values = tf.nn.max_pool2d(next(layers)(values), 3, 2, "VALID")
                for _ in range(2):
                    inner = next(layers)(tf.nn.relu(values))
                    values += next(layers)(tf.nn.relu(inner))
            values = tf.nn.relu(values)
        return tf.reshape(values, (-1, math.prod(values.shape[1:])))
