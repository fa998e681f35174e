"""Datasets as one file with D4RL's array names. docs/datasets.md describes the format.

Sluice writes such a file as .npz, and reads it as .npz or HDF5. Neither the reader nor the writer
holds a whole dataset in memory.
"""

from .hdf5_file import SUFFIXES as HDF5_SUFFIXES
from .hdf5_file import is_hdf5
from .reader import Reader
from .writer import write, write_arrays

__all__ = ["HDF5_SUFFIXES", "Reader", "is_hdf5", "write", "write_arrays"]
