"""Checks that an HDF5 file holds the values of an array that it declares."""

import math

import h5py

from sluice_client.errors import ConfigError


def check_written(dataset: h5py.Dataset) -> None:
    """Raises `ConfigError` if a part of the array was never written.

    HDF5 reads such a part as zeros, so a small file can claim any number of steps. It is a check
    for observations, since a writer may well leave out flags or rewards that are zero.
    """
    if not dataset.shape or 0 in dataset.shape or dataset.is_virtual or dataset.external:
        return
    if dataset.chunks is None:
        is_written = dataset.id.get_storage_size() > 0
    else:
        axes = zip(dataset.shape, dataset.chunks, strict=True)
        chunk_count = math.prod(math.ceil(size / chunk_size) for size, chunk_size in axes)
        is_written = dataset.id.get_num_chunks() >= chunk_count
    if not is_written:
        raise ConfigError(
            f"{dataset.file.filename} is incomplete: {dataset.name.lstrip('/')} claims the shape "
            f"{dataset.shape}, but not all of it was written. "
            "Create it again, with only the steps that were collected."
        )
