"""The interface of a file that holds named arrays, such as an .npz or an HDF5 file."""

from collections.abc import Iterator
from typing import NamedTuple, Protocol

import numpy as np


class Header(NamedTuple):
    """What a file states about one of its arrays."""

    shape: tuple[int, ...]
    dtype: np.dtype


class ArrayFile(Protocol):
    """An open file of named arrays, which are read in parts so that none need fit in memory."""

    def names(self) -> list[str]:
        """Returns the name of each array. One inside a group is named `group/array`."""

    def header(self, name: str) -> Header:
        """Returns an array's shape and dtype, without reading its values."""

    def read(self, name: str, batch_size: int) -> Iterator[np.ndarray]:
        """Yields an array in parts of `batch_size` entries. A single value is one entry."""
