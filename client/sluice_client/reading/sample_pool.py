"""Shuffles the windows of fetched blocks into batches, with no I/O.

A row is one time step of one environment, a block is a run of rows, and a window is a sequence of
rows inside a block.
"""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np

from sluice_client.wire.blocks import BlockFormat

from .decoding import Columns

# The two columns that a pool can add to each window, for prioritized replay. No field can have
# these names, because `path_name` escapes a percent sign.
KEY = "%key"  # The key of the window's block, by which its priority is updated.
AGE = "%age"  # How many rows the buffer was given after the window's first.
RELATIVE_PROBABILITY = "%relative_probability"  # See `FetchedBlocks`.


class FetchedBlocks(NamedTuple):
    """The blocks that one fetch brought from a table."""

    rows: Columns  # The rows of all the blocks, end to end.
    keys: Sequence[int]  # Each block's key in the table.
    # How many times as likely each block was to be drawn as it is under uniform sampling.
    relative_probabilities: Sequence[float]


class WindowExtractor(Protocol):
    """Finds the windows in blocks that are laid end to end, and turns them into examples.

    `rows` always has the fields of the layout, `KIND` and `INDEX`. It has `SOURCE` and `CONTEXT`
    only if the table is read once, since other tables are decoded without them to save time.
    """

    def starts(self, rows: Columns) -> np.ndarray:
        """Returns the position in `rows` of the first row of each window that is worth reading."""

    def gather(self, rows: Columns, starts: np.ndarray) -> Columns:
        """Returns copies of the windows that begin at `starts`, stacked along the first axis."""


class _Stock(NamedTuple):
    """The windows that a pool holds. It is replaced whole, so no interrupt can split a change."""

    unused_starts: np.ndarray  # Of the windows that have not been copied out of their blocks.
    batch_parts: tuple[Columns, ...]  # The copies, which make up the next batch.
    batch_size: int  # How many windows those parts have.


class SamplePool:
    """Hands out each window of the blocks that it is given exactly once, shuffled or in order.

    So if blocks are drawn uniformly, all windows in the table are equally likely, whether their
    block is long or short. To make a batch, call `fill_batch`, then `refill` and `fill_batch` in
    turn until the batch is full, and then `pop_batch`. Any thread may call `put_back` at any time,
    and the other methods are for one thread at a time.

    Args:
        block_format: The format of the blocks.
        extractor: Finds and copies the windows.
        rng: Shuffles them. With None they stay in order.
        with_probabilities: Add the columns `KEY` and `RELATIVE_PROBABILITY` to each batch.
    """

    def __init__(
        self,
        block_format: BlockFormat,
        extractor: WindowExtractor,
        rng: np.random.Generator | None,
        *,
        with_probabilities: bool = False,
    ) -> None:
        self._block_format = block_format
        self._extractor = extractor
        self._rng = rng
        self._with_probabilities = with_probabilities
        self._rows: Columns = {}
        self._per_block: Columns = {}
        self._stock = _Stock(np.zeros(0, np.int64), batch_parts=(), batch_size=0)
        self._returned: list[Columns] = []  # Batches that were put back, and are not yet in stock.

    @property
    def held(self) -> int:
        """The number of windows that the pool was given and has not handed out."""
        stock = self._stock
        return len(stock.unused_starts) + stock.batch_size + sum(map(_size, self._returned))

    def refill(self, fetched: FetchedBlocks) -> int:
        """Replaces the pool's blocks, and returns how many windows the new ones have.

        Call it only after `fill_batch` has returned False, when the old blocks are used up.
        """
        self._rows = fetched.rows
        self._per_block = self._per_block_columns(fetched)
        starts = self._extractor.starts(fetched.rows)
        if self._rng is not None:
            starts = self._rng.permutation(starts)
        self._stock = self._stock._replace(unused_starts=starts)
        return len(starts)

    def change_format(self, block_format: BlockFormat, extractor: WindowExtractor) -> None:
        """Expects blocks of another format from the next `refill` on, and keeps what it holds.

        The windows of the new extractor must have the same columns.
        """
        self.fill_batch(self.held)
        self._block_format = block_format
        self._extractor = extractor

    def fill_batch(self, size: int) -> bool:
        """Copies unused windows into the next batch, and returns whether it has `size` of them.

        After False the pool no longer reads its blocks, so their memory can be used again.
        """
        while self._returned:
            self._restock_first_returned()
        unused_starts, parts, batch_size = self._stock
        missing = size - batch_size
        if missing > 0 and len(unused_starts):
            starts = unused_starts[:missing]
            part = self._gather(self._rows, self._per_block, starts)
            batch_size += len(starts)
            self._stock = _Stock(unused_starts[missing:], (*parts, part), batch_size)
        return batch_size >= size

    def pop_batch(self, size: int) -> Columns | None:
        """Hands out the next batch, with `size` windows at most. Returns None if it has none."""
        unused_starts, parts, batch_size = self._stock
        if not parts:
            return None
        batch = parts[0]
        if len(parts) > 1:
            batch = {name: np.concatenate([part[name] for part in parts]) for name in batch}
        stock = _Stock(unused_starts, (), 0)
        if batch_size > size:  # Some were put back, or gathered for a larger batch that failed.
            rest = {name: column[size:] for name, column in batch.items()}
            stock = _Stock(unused_starts, (rest,), batch_size - size)
            batch = {name: column[:size] for name, column in batch.items()}
        self._stock = stock  # Last, since an interrupt in any call after it would drop the batch.
        return batch

    def put_back(self, batch: Columns) -> None:
        """Takes back a batch from `pop_batch`, whose windows then come first in the next one."""
        self._returned.append(batch)

    def drain(self) -> int:
        """Drops the windows that it holds, and returns how many they were."""
        count = self.held
        self._returned = []
        self._stock = _Stock(np.zeros(0, np.int64), batch_parts=(), batch_size=0)
        return count

    def blank_batch(self) -> Columns:
        """Returns a batch of one window of zeros, which shows each column's dtype and shape."""
        block_format = self._block_format
        rows = {
            field.name: np.zeros((block_format.rows, *field.shape), field.dtype)
            for field in block_format.fields
        }
        block = FetchedBlocks(rows, keys=[0], relative_probabilities=[1.0])
        start = block_format.frame_stack - 1  # The earlier frames of its stack lie before it.
        return self._gather(rows, self._per_block_columns(block), np.array([start]))

    def _restock_first_returned(self) -> None:
        batch = self._returned[0]
        unused_starts, parts, batch_size = self._stock
        self._stock = _Stock(unused_starts, (batch, *parts), batch_size + _size(batch))
        del self._returned[0]  # This is not a call, so no interrupt can come before it.

    def _gather(self, rows: Columns, per_block: Columns, starts: np.ndarray) -> Columns:
        """Copies the windows at `starts`, each with its block's values of `per_block`."""
        windows = self._extractor.gather(rows, starts)
        if not per_block:
            return windows
        block_numbers = starts // self._block_format.rows
        return windows | {name: values[block_numbers] for name, values in per_block.items()}

    def _per_block_columns(self, fetched: FetchedBlocks) -> Columns:
        if not self._with_probabilities:
            return {}
        return {
            KEY: np.array(fetched.keys, np.uint64).view(np.int64),
            AGE: np.zeros(len(fetched.keys), np.int64),
            RELATIVE_PROBABILITY: np.array(fetched.relative_probabilities),
        }


def _size(batch: Columns) -> int:
    """Returns the number of windows in a batch."""
    return len(next(iter(batch.values())))
