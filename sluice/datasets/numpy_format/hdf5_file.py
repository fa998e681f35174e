"""Reads the arrays of an HDF5 file in parts, as D4RL's datasets need."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

import h5py
import numpy as np

from sluice_client.errors import ConfigError

from ..hdf5_storage import check_written
from .array_file import Header

SUFFIXES = (".hdf5", ".h5")

_OBSERVATION_NAMES = ("observations", "obs")
_READ_ERRORS = (OSError, KeyError, ValueError, TypeError, RuntimeError, MemoryError)


class Hdf5File:
    """The `ArrayFile` of an HDF5 file. `open_hdf5` makes one."""

    def __init__(self, file: h5py.File) -> None:
        self._file = file

    def names(self) -> list[str]:
        """Returns the path of each array in the file."""
        links: list[str] = []
        self._file.visit_links(links.append)  # `visit` would give one name of an array with two.
        return [name for name in links if isinstance(self._file.get(name), h5py.Dataset)]

    def header(self, name: str) -> Header:
        """Returns an array's shape and dtype. Raises `ConfigError` for unwritten observations."""
        dataset = self._file[name]
        if name.partition("/")[0] in _OBSERVATION_NAMES:
            check_written(dataset)
        return Header(dataset.shape or (), dataset.dtype)

    def read(self, name: str, batch_size: int) -> Iterator[np.ndarray]:
        """Yields an array in parts of `batch_size` entries. A single value is one entry."""
        dataset = self._file[name]
        if not dataset.shape:
            yield np.atleast_1d(dataset[()])
            return
        for start in range(0, len(dataset), batch_size):
            yield dataset[start : start + batch_size]


def is_hdf5(path: Path) -> bool:
    """Whether the file is in HDF5 or, though it may be damaged, is named as such a file."""
    with contextlib.suppress(OSError):  # Opening the file will say why it cannot be read.
        if h5py.is_hdf5(path):
            return True
    return path.suffix.lower() in SUFFIXES


@contextlib.contextmanager
def open_hdf5(path: Path) -> Iterator[Hdf5File]:
    """Opens the file, and turns any failure to read it into a `ConfigError`."""
    try:
        with h5py.File(path, "r") as file:
            yield Hdf5File(file)
    except ConfigError:
        raise
    except _READ_ERRORS as error:
        cause = " ".join(str(error).split()) or type(error).__name__
        raise ConfigError(
            f"Cannot read {path} as an HDF5 file: {cause}. Copy or create it again."
        ) from None
