"""NumPy batches as a `tf.data` dataset. Importing this module imports TensorFlow."""

from collections.abc import Callable, Iterator
from typing import Any

import tensorflow as tf


def from_batches(batches: Callable[[], Iterator[Any]], signature: Any) -> tf.data.Dataset:
    """A dataset that reads no further than it is asked to."""
    options = tf.data.Options()
    options.autotune.enabled = False
    options.experimental_optimization.inject_prefetch = False
    dataset = tf.data.Dataset.from_generator(batches, output_signature=signature)
    return dataset.with_options(options)


def prefetched(dataset: tf.data.Dataset, device: str | None = None) -> tf.data.Dataset:
    """Keeps an element ready on `device`: by default the first GPU, if there is one."""
    gpus = tf.config.list_logical_devices("GPU")
    if device is None and not gpus:
        return dataset.prefetch(1)
    return dataset.apply(tf.data.experimental.prefetch_to_device(device or gpus[0].name, 1))


def group_size(batch_bytes: int, most: int, most_bytes: int = 8 << 20) -> int:
    """How many batches to pass to TensorFlow at once, since each crossing costs a millisecond."""
    return max(min(most, most_bytes // max(batch_bytes, 1)), 1)
