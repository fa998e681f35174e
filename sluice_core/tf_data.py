"""Feeds NumPy batches into `tf.data` and to the GPU. Importing this module imports TensorFlow."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import tensorflow as tf

_MOST_BYTES_IN_GROUP = 8 << 20


def from_batches(batches: Callable[[], Iterator[Any]], signature: Any) -> tf.data.Dataset:
    """Returns a dataset of what `batches()` yields, which reads no further than it is asked to.

    TensorFlow would otherwise add a prefetch of its own, and what it had read ahead would be lost
    when an iterator is dropped.
    """
    options = tf.data.Options()
    options.autotune.enabled = False
    options.experimental_optimization.inject_prefetch = False
    dataset = tf.data.Dataset.from_generator(batches, output_signature=signature)
    return dataset.with_options(options)


def prefetched(dataset: tf.data.Dataset, device: str | None = None) -> tf.data.Dataset:
    """Keeps one element of `dataset` ready on `device`: by default the first GPU, if any.

    It must be the last step. A later one, such as `map` or `take`, gives its elements on the CPU.
    """
    device = device or _first_gpu()
    if device is None:
        return dataset.prefetch(1)
    return dataset.apply(tf.data.experimental.prefetch_to_device(device, 1))


def to_device(array: np.ndarray) -> np.ndarray | tf.Tensor:
    """Copies an array to the first GPU. If there is none, it returns the array itself."""
    device = _first_gpu()
    if device is None:
        return array
    with tf.device(device):
        return tf.identity(array)


def group_size(batch_bytes: int, most: int, most_bytes: int = _MOST_BYTES_IN_GROUP) -> int:
    """Returns how many batches to pass to TensorFlow at once, as each pass costs a millisecond.

    That is as many as fit in `most_bytes`, but at least one and no more than `most`.
    """
    that_fit = most_bytes // max(batch_bytes, 1)
    return max(min(most, that_fit), 1)


def _first_gpu() -> str | None:
    gpus = tf.config.list_logical_devices("GPU")
    return gpus[0].name if gpus else None
