"""The format of blocks, and where the windows inside them are.

A block is a run of one environment's rows (time steps), stored as one item of the training or the
normalization table. A window is a sequence of consecutive rows that a reader takes from a block.
"""

from collections.abc import Mapping

import msgspec
import numpy as np

from .layout import Field, Layout, RowKind

# The columns that a block has besides the fields of its layout.
KIND = "row/kind"  # A `RowKind`.
INDEX = "row/index"  # The row's number among all the rows of its environment, or PADDING.
SOURCE = "row/source"  # The writer and the environment, as `source_id` joins them.
CONTEXT = "row/context"  # Whether the row is a copy of one that an earlier block owns.

PADDING = -1  # The index of a row that only fills up its block.

_BOOKKEEPING = (
    Field(("row", "kind"), "uint8"),
    Field(("row", "index"), "int64"),
    Field(("row", "source"), "int64"),
    Field(("row", "context"), "bool"),
)
_ENV_BITS = 16


def source_id(writer: int, env: int) -> int:
    """Joins a writer's id and the number of one of its environments into a `SOURCE` value."""
    return writer << _ENV_BITS | env


def split_source(sources: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Splits `SOURCE` values into the writers' ids and the environments' numbers."""
    return np.divmod(sources, 1 << _ENV_BITS)


class BlockFormat(msgspec.Struct, frozen=True):
    """The shape that all the blocks of a table share.

    A block is `context` rows that repeat the end of the block before, and then `length` rows that
    it owns. The context lets a window reach back across the boundary between two blocks. Padding
    stands in for rows that are missing at either end.
    """

    layout: Layout
    context: int
    length: int
    frame_stack: int = 1  # A row holds the newest of this many frames that its policy saw.

    @property
    def rows(self) -> int:
        """The number of rows in a block, with its context and padding."""
        return self.context + self.length

    @property
    def fields(self) -> list[Field]:
        """All of a block's columns, sorted by name, which is how Reverb flattens a signature."""
        return sorted(self.layout.fields + _BOOKKEEPING, key=lambda field: field.name)

    @property
    def nbytes(self) -> int:
        """The size of a block before compression."""
        return self.rows * sum(field.nbytes for field in self.fields)

    def window_starts(self, rows: Mapping[str, np.ndarray], window_rows: int) -> np.ndarray:
        """Returns the position of the first row of every window that has no padding in it.

        A window belongs to the block that owns its last row, so each is found exactly once.

        Args:
            rows: The columns of some blocks, laid end to end.
            window_rows: The length of a window. It and its stacked frames must not reach further
                back from its last row than the context does.
        """
        is_real = rows[INDEX].reshape(-1, self.rows) != PADDING  # [blocks, rows]
        earliest_start = self.context - window_rows + 1
        first_is_real = is_real[:, earliest_start : earliest_start + self.length]
        last_is_real = is_real[:, self.context :]
        if CONTEXT in rows:  # A queue's reader marks the rows that it has had as context too.
            last_is_real = last_is_real & ~rows[CONTEXT].reshape(-1, self.rows)[:, self.context :]
        block, offset = np.nonzero(first_is_real & last_is_real)
        return self.with_whole_stacks(rows, block * self.rows + earliest_start + offset)

    def with_whole_stacks(self, rows: Mapping[str, np.ndarray], at: np.ndarray) -> np.ndarray:
        """Returns those of the positions `at` whose observations have all their stacked frames.

        Eviction or damage may have taken the earlier ones.
        """
        if self.frame_stack == 1:
            return at
        oldest_frames = self.frames(rows, at)[:, 0]
        return at[rows[INDEX][oldest_frames] != PADDING]

    def frames(self, rows: Mapping[str, np.ndarray], at: np.ndarray) -> np.ndarray:
        """Returns the positions of the rows whose frames make up the observations at `at`.

        Without frame stacking that is `at` itself. With it, there is a last axis of `frame_stack`
        positions, oldest first. An episode's first frame stands in for those before it, as in
        Gymnasium's wrapper.
        """
        if self.frame_stack == 1:
            return at
        newest_first = [at]
        for _ in range(self.frame_stack - 1):
            later = newest_first[-1]
            has_earlier_frame = rows[KIND][later] != RowKind.RESET.value
            newest_first.append(later - has_earlier_frame)
        return np.stack(newest_first[::-1], axis=-1)
