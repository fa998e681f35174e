"""Packs arrays of bytes into int64 words, so that a GPU can gather their rows.

TensorFlow 2.15 has no GPU kernel that gathers uint8, so it would assemble each minibatch of images
on the CPU. Words take the same memory as the bytes, and floats would take more.
"""

import math

import numpy as np
import tensorflow as tf

_WORD_BYTES = 8


def pack(array: np.ndarray) -> np.ndarray:
    """Turns uint8 [rows, ...] into int64 [rows, words]. Any other dtype is returned as it is.

    It makes no copy if each row fills a whole number of words.
    """
    if array.dtype != np.uint8:
        return array
    row_bytes = math.prod(array.shape[1:])
    rows = array.reshape(len(array), row_bytes)
    padding = -row_bytes % _WORD_BYTES
    if padding:
        rows = np.pad(rows, ((0, 0), (0, padding)))
    return np.ascontiguousarray(rows).view(np.int64)


def packed_spec(spec: tf.TensorSpec) -> tf.TensorSpec:
    """Returns the spec of what `pack` makes of an array that fits `spec`."""
    if spec.dtype != tf.uint8:
        return spec
    words = math.ceil(spec.shape[1:].num_elements() / _WORD_BYTES)
    return tf.TensorSpec((spec.shape[0], words), tf.int64, spec.name)


def unpack(packed: tf.Tensor, spec: tf.TensorSpec) -> tf.Tensor:
    """Undoes `pack`, for any of the rows of an array that fitted `spec`."""
    if spec.dtype != tf.uint8:
        return packed
    row_shape = spec.shape[1:]
    row_count = tf.shape(packed)[0]
    padded_bytes = packed.shape[1] * _WORD_BYTES
    rows = tf.reshape(tf.bitcast(packed, tf.uint8), (row_count, padded_bytes))
    return tf.reshape(rows[:, : row_shape.num_elements()], (row_count, *row_shape))
