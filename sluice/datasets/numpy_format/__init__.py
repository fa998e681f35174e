"""Datasets as one .npz file with D4RL's array names. docs/datasets.md describes the format.

Neither the reader nor the writer holds a whole dataset in memory.
"""

from .reader import Reader
from .writer import write

__all__ = ["Reader", "write"]
