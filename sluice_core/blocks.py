"""Blocks, the items of the training and normalization tables, and the windows inside them."""

import msgspec
import numpy as np

from .layout import Field, Layout

TRAINING_TABLE = "training_table"
NORMALIZATION_TABLE = "normalization_table"

KIND = "row/kind"
INDEX = "row/index"  # The row's number in its environment's stream, or PADDING.
SOURCE = "row/source"  # The writer and the environment, as `source_id` joins them.
CONTEXT = "row/context"  # The row is a copy of one that an earlier block owns.
PADDING = -1

_BOOKKEEPING = (
    Field(("row", "kind"), "uint8"),
    Field(("row", "index"), "int64"),
    Field(("row", "source"), "int64"),
    Field(("row", "context"), "bool"),
)
_ENV_BITS = 16


def source_id(writer: int, env: int) -> int:
    return writer << _ENV_BITS | env


def split_source(sources: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The writers and the environments."""
    return np.divmod(sources, 1 << _ENV_BITS)


class BlockFormat(msgspec.Struct, frozen=True):
    """A block is `context` earlier rows and then `length` of its own, padded at either end."""

    layout: Layout
    context: int
    length: int

    @property
    def rows(self) -> int:
        return self.context + self.length

    @property
    def fields(self) -> list[Field]:
        """In the order of the item's columns, which is how Reverb flattens the signature."""
        return sorted(self.layout.fields + _BOOKKEEPING, key=lambda field: field.name)

    @property
    def nbytes(self) -> int:
        return self.rows * sum(field.nbytes for field in self.fields)

    def window_starts(self, index: np.ndarray, window_rows: int) -> np.ndarray:
        """Where windows begin in blocks laid end to end, given their INDEX column.

        A window belongs to the block that owns its last row, so each is found exactly once.
        """
        real = index.reshape(-1, self.rows) != PADDING
        first = self.context - window_rows + 1
        block, offset = np.nonzero(real[:, first : first + self.length] & real[:, self.context :])
        return block * self.rows + first + offset
