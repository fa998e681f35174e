"""Gives a reader's batches as JAX arrays on a device, or split among several."""

from typing import Any

import jax
import numpy as np

from sluice_client.batch import Batch
from sluice_client.errors import ConfigError, DataError
from sluice_client.reader import Reader

from ._prefetcher import Prefetcher

__all__ = ["DeviceReader"]


class DeviceReader(Prefetcher):
    """Wraps a `Reader`, and copies each batch to a device while the caller trains on the last.

    It has the reader's methods, and closes the reader when it is closed itself. Every array of a
    batch becomes a JAX array, except for `key`, which stays NumPy's int64 as it needs all its bits.

    Unless `jax_enable_x64` is set for the whole process, JAX has no dtype of 64 bits. A float64 is
    then rounded to float32. Integers get 32 bits, and one that does not fit is a `ValueError`.

    It holds one batch ahead. If that is from a queue, closing it puts the rows back. One thread
    at a time may take batches, and any may call `update_priorities` or `close`.

    Args:
        reader: The reader, from which nothing else should take batches.
        device: A `jax.Device`, or a `Sharding` that every array gets, such as one that splits the
            first axis. None is JAX's default device.

    Raises:
        ValueError: `reader` is not a `Reader`, or `device` is neither of those.
    """

    def __init__(
        self, reader: Reader, *, device: "jax.Device | jax.sharding.Sharding | None" = None
    ) -> None:
        if device is not None and not isinstance(device, (jax.Device, jax.sharding.Sharding)):
            raise ConfigError(
                f"device must be one of jax.devices(), or a Sharding, but it is {device!r}."
            )
        self._device = device
        super().__init__(reader, self._copy)

    def _copy(self, batch: Batch) -> Batch:
        jax.tree_util.tree_map_with_path(_check_integers_fit, batch.data)
        moved = jax.device_put(batch._replace(key=None), self._device)
        return jax.block_until_ready(moved)._replace(key=batch.key)


def _check_integers_fit(path: Any, array: np.ndarray) -> None:
    """Raises `DataError` for an integer whose upper bits JAX would drop in silence."""
    dtype = jax.dtypes.canonicalize_dtype(array.dtype)
    if dtype == array.dtype or dtype.kind not in "iu":
        return
    lost = array[array != array.astype(dtype)]
    if lost.size:
        raise DataError(
            f"data{jax.tree_util.keystr(path)} has {lost[0]}, which does not fit JAX's {dtype}. "
            'Call jax.config.update("jax_enable_x64", True), or write smaller numbers.'
        )
