"""Blocks, the items of the training and normalization tables, and the windows inside them."""

from collections.abc import Mapping

import msgspec
import numpy as np

from .layout import Field, Layout, RowKind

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
    frame_stack: int = 1  # A row holds the newest of this many frames that its policy saw.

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

    def window_starts(self, rows: Mapping[str, np.ndarray], window_rows: int) -> np.ndarray:
        """Where windows begin in blocks laid end to end.

        A window belongs to the block that owns its last row, so each is found exactly once.
        """
        real = rows[INDEX].reshape(-1, self.rows) != PADDING
        first = self.context - window_rows + 1
        block, offset = np.nonzero(real[:, first : first + self.length] & real[:, self.context :])
        starts = block * self.rows + first + offset
        if self.frame_stack > 1:  # Eviction or damage may have taken the frames before.
            starts = starts[rows[INDEX][self.frames(rows, starts)[:, 0]] != PADDING]
        return starts

    def frames(self, rows: Mapping[str, np.ndarray], at: np.ndarray) -> np.ndarray:
        """The rows that hold the observations at `at`: [..., frame_stack] if those are stacks.

        An episode's first frame stands in for those before it, as in Gymnasium's wrapper.
        """
        if self.frame_stack == 1:
            return at
        stack = [at]
        for _ in range(self.frame_stack - 1):
            stack.append(stack[-1] - (rows[KIND][stack[-1]] != RowKind.RESET.value))
        return np.stack(stack[::-1], axis=-1)
