"""Gives a reader's batches as PyTorch tensors on a device."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from sluice_client.batch import Batch
from sluice_client.errors import ConfigError
from sluice_client.nests import structure
from sluice_client.reader import Reader
from sluice_client.wire import nest

from ._prefetcher import Prefetcher

__all__ = ["DeviceReader"]


class DeviceReader(Prefetcher):
    """Wraps a `Reader`, and copies each batch to a device while the caller trains on the last.

    It has the reader's methods, and closes the reader when it is closed itself. Every array of a
    batch becomes a tensor of the same dtype, except for `key`, which stays NumPy's int64. On CUDA
    the copy goes through pinned memory, on a stream of its own.

    It holds one batch ahead. If that is from a queue, closing it puts the rows back. One thread
    at a time may take batches, and any may call `update_priorities` or `close`.

    Args:
        reader: The reader, from which nothing else should take batches.
        device: Such as "cpu" or "cuda:1". None is PyTorch's default device.

    Raises:
        ValueError: `reader` is not a `Reader`, or PyTorch cannot use the device.
    """

    def __init__(self, reader: Reader, *, device: torch.device | str | int | None = None) -> None:
        self._device = _usable_device(device)
        self._stream = torch.cuda.Stream(self._device) if self._device.type == "cuda" else None
        super().__init__(reader, self._copy if self._stream is None else self._copy_to_cuda)

    def _copy(self, batch: Batch) -> Batch:
        if self._device.type == "cpu":  # Even there, each `to` hands the GIL to another thread.
            return _map_arrays(torch.from_numpy, batch)
        return _map_arrays(lambda array: torch.from_numpy(array).to(self._device), batch)

    def _copy_to_cuda(self, batch: Batch) -> Batch:
        def start_copy(array: np.ndarray) -> torch.Tensor:
            pinned = torch.from_numpy(array).pin_memory()
            return pinned.to(self._device, non_blocking=True)

        assert self._stream is not None
        with torch.cuda.device(self._device), torch.cuda.stream(self._stream):
            moved = _map_arrays(start_copy, batch)
        self._stream.synchronize()
        return moved

    def _hand_over(self, batch: Batch) -> None:
        if self._stream is not None:
            # Otherwise a later copy could reuse their memory while an update still reads it.
            stream = torch.cuda.current_stream(self._device)
            _map_arrays(lambda tensor: tensor.record_stream(stream), batch)


def _usable_device(device: torch.device | str | int | None) -> torch.device:
    """Returns the device with its index, since each thread has a current GPU of its own."""
    try:
        return torch.empty(0, device=device).device
    except (AssertionError, ImportError, RuntimeError, TypeError) as error:
        raise ConfigError(
            f'PyTorch cannot use the device {device!r}. Give one that it has, such as "cpu". '
            f"It says: {error}"
        ) from None


def _map_arrays(function: Callable[[Any], Any], batch: Batch) -> Batch:
    """Returns the batch with `function` applied to each of its arrays but `key`."""
    node, leaves = structure.flatten(tuple(batch._replace(key=None)))
    fields = nest.builder(node)([function(leaf) for leaf in leaves.values()])
    return Batch(*fields)._replace(key=batch.key)
