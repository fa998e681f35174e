"""Copies the windows that have been chosen from some blocks into batches, with no I/O.

A row is one time step of one environment, a block is a run of rows, and a window is a sequence of
rows inside a block.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np

from sluice_client.wire.blocks import BlockFormat

from .decoding import Columns

# The *labels*, which are columns that a pool can add to each window. No field can have these names,
# because `path_name` escapes a percent sign.
KEY = "%key"  # Names the window's first row, by which its priority is updated.
AGE = "%age"  # How many rows the buffer was given after that one.
# How many times as likely the window was to be drawn as it is under uniform sampling.
RELATIVE_PROBABILITY = "%relative_probability"

_LABEL_DTYPES = {KEY: np.int64, AGE: np.int64, RELATIVE_PROBABILITY: np.float64}
# A copy has a fixed cost for each column, so small batches are copied several at a time.
_BYTES_COPIED_AT_ONCE = 512 << 10


class WindowExtractor(Protocol):
    """Finds the windows in blocks that are laid end to end, and turns them into examples.

    `rows` always has the fields of the layout, `KIND` and `INDEX`. It has `SOURCE` and `CONTEXT`
    only if the table is read once, since other tables are decoded without them to save time.
    """

    def starts(self, rows: Columns) -> np.ndarray:
        """Returns the position in `rows` of the first row of each window that is worth reading."""

    def gather(self, rows: Columns, starts: np.ndarray) -> Columns:
        """Returns copies of the windows that begin at `starts`, stacked along the first axis."""


class Windows(NamedTuple):
    """The windows that have been chosen from one fetch of blocks, in the order of handing out.

    Attributes:
        rows: The rows of the blocks, end to end.
        starts: Where in those each window starts.
        labels: `KEY`, `AGE` and `RELATIVE_PROBABILITY`, each with a value for each window.
        expires_at: The time after which they are too stale to hand out.
    """

    rows: Columns
    starts: np.ndarray
    labels: Columns
    expires_at: float = math.inf


class WindowSource(Protocol):
    """Fetches blocks from a table and chooses windows in them, for one thread at a time."""

    def draw(self, wanted: int) -> Windows | None:
        """Waits for some blocks, and returns their windows. None means that it found none.

        It may give more or fewer than are `wanted`. The rows are valid until the next call.
        Raises `Unavailable` if no server answers, and `ServerChanged` if one has other blocks.
        """


class _Stock(NamedTuple):
    """The windows that a pool holds. It is replaced whole, so no interrupt can split a change."""

    windows: Windows
    copied: int = 0  # How many of those have been copied out of their blocks.
    parts: tuple[Columns, ...] = ()  # Copies, from which the next batches are cut.
    used: int = 0  # How many windows at the start of the parts have been handed out.
    ready: int = 0  # How many come after those.


_NO_STOCK = _Stock(Windows(rows={}, starts=np.zeros(0, np.int64), labels={}))


class SamplePool:
    """Hands out each window that it is given once, in order, unless it expires first.

    To make a batch, call `fill_batch`, then `refill` and `fill_batch` in turn until the batch is
    full, and then `pop_batch`. Any thread may call `put_back` at any time, and the other methods
    are for one thread at a time.

    Args:
        block_format: The format of the blocks.
        extractor: Copies the windows.
        labels: The labels to add to each batch.
    """

    def __init__(
        self, block_format: BlockFormat, extractor: WindowExtractor, labels: Sequence[str] = ()
    ) -> None:
        self._block_format = block_format
        self._extractor = extractor
        self._labels = labels
        self._stock = _NO_STOCK
        self._returned: list[Columns] = []  # Batches that were put back, and are not yet in stock.
        self._windows_copied_at_once = 0  # Going by the size of the last ones.

    @property
    def held(self) -> int:
        """The number of windows that the pool was given and has not handed out."""
        stock = self._stock
        uncopied = len(stock.windows.starts) - stock.copied
        return uncopied + stock.ready + sum(map(_size, self._returned))

    def refill(self, windows: Windows) -> None:
        """Gives the pool more windows. Call it only after `fill_batch` has returned False."""
        self._stock = self._stock._replace(windows=windows, copied=0)

    def drop_if_expired(self, now: float) -> None:
        """Drops all that it holds, if the latest windows expired before `now`."""
        if now > self._stock.windows.expires_at:
            self._stock = _NO_STOCK

    def change_format(self, block_format: BlockFormat, extractor: WindowExtractor) -> None:
        """Expects blocks of another format from the next `refill` on, and keeps what it holds.

        The windows of the new extractor must have the same columns.
        """
        self.fill_batch(self.held)
        self._block_format = block_format
        self._extractor = extractor

    def fill_batch(self, size: int) -> bool:
        """Copies windows for the next batch, and returns whether it has `size` of them.

        After False the pool no longer reads its blocks, so their memory can be used again.
        """
        while self._returned:
            self._restock_first_returned()
        stock = self._stock
        if stock.ready < size and stock.copied < len(stock.windows.starts):
            count = size - stock.ready
            if not stock.ready:
                count *= max(self._windows_copied_at_once // size, 1)
            part = self._copy(stock.windows, slice(stock.copied, stock.copied + count))
            count = _size(part)
            parts = (*stock.parts, part)
            stock = _Stock(
                stock.windows, stock.copied + count, parts, stock.used, stock.ready + count
            )
            self._stock = stock
        return stock.ready >= size

    def pop_batch(self, size: int) -> Columns | None:
        """Hands out the next batch, with `size` windows at most. Returns None if it has none."""
        windows, copied, parts, used, ready = self._stock
        if not ready:
            return None
        copies = parts[0]
        if len(parts) > 1:
            parts = _without_first(used, parts)
            copies = {name: np.concatenate([part[name] for part in parts]) for name in copies}
            used = 0
        end = used + size
        batch = {name: column[used:end] for name, column in copies.items()}
        if ready > size:
            stock = _Stock(windows, copied, (copies,), end, ready - size)
        else:
            stock = _Stock(windows, copied)
        self._stock = stock  # Last, since an interrupt in any call after it would drop the batch.
        return batch

    def put_back(self, batch: Columns) -> None:
        """Takes back a batch from `pop_batch`, whose windows then come first in the next one."""
        self._returned.append(batch)

    def drain(self) -> int:
        """Drops the windows that it holds, and returns how many they were."""
        count = self.held
        self._returned = []
        self._stock = _NO_STOCK
        return count

    def blank_batch(self) -> Columns:
        """Returns a batch of one window of zeros, which shows each column's dtype and shape."""
        block_format = self._block_format
        rows = {
            field.name: np.zeros((block_format.rows, *field.shape), field.dtype)
            for field in block_format.fields
        }
        start = block_format.frame_stack - 1  # The earlier frames of its stack lie before it.
        labels: Columns = {name: np.zeros(1, dtype) for name, dtype in _LABEL_DTYPES.items()}
        return self._copy(Windows(rows, np.array([start]), labels), slice(1))

    def _restock_first_returned(self) -> None:
        batch = self._returned[0]
        windows, copied, parts, used, ready = self._stock
        parts = (batch, *_without_first(used, parts))
        self._stock = _Stock(windows, copied, parts, 0, ready + _size(batch))
        del self._returned[0]  # This is not a call, so no interrupt can come before it.

    def _copy(self, windows: Windows, chosen: slice) -> Columns:
        copies = self._extractor.gather(windows.rows, windows.starts[chosen])
        for name in self._labels:
            copies[name] = windows.labels[name][chosen].copy()
        copied_bytes = max(sum(column.nbytes for column in copies.values()), 1)
        self._windows_copied_at_once = _BYTES_COPIED_AT_ONCE * _size(copies) // copied_bytes
        return copies


def _without_first(count: int, parts: tuple[Columns, ...]) -> tuple[Columns, ...]:
    """Leaves out the first `count` windows, which are all in the first part."""
    if not count:
        return parts
    rest = {name: column[count:] for name, column in parts[0].items()}
    return (rest, *parts[1:])


def _size(batch: Columns) -> int:
    """Returns the number of windows in a batch."""
    return len(next(iter(batch.values())))
