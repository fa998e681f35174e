"""Datasets as one file with D4RL's array names. docs/datasets.md describes the format.

Sluice writes such a file as .npz, and reads it as .npz or HDF5. Neither the reader nor the writer
holds a whole dataset in memory. A `Writer`'s rows are an .npz file too, under their own names.
"""

from .hdf5_file import SUFFIXES as HDF5_SUFFIXES
from .hdf5_file import is_hdf5
from .reader import Reader
from .row_reader import RowReader, holds_rows
from .writer import write, write_arrays

__all__ = ["HDF5_SUFFIXES", "Reader", "RowReader", "holds_rows", "is_hdf5", "write", "write_arrays"]
