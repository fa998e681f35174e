"""Fetches blocks over gRPC, and hands out their windows in a random order."""

import threading
from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np

from sluice_core import chunks
from sluice_core.blocks import BlockFormat
from sluice_core.connection import Connection

from .taker import Taker

Columns = dict[str, np.ndarray]

_POOL_BLOCKS = 256
_POOL_BYTES = 128 << 20


class Cut(Protocol):
    """What a reader makes of blocks that are laid end to end."""

    def starts(self, rows: Columns) -> np.ndarray:
        """The first row of each window that is worth reading."""

    def gather(self, rows: Columns, starts: np.ndarray) -> Columns:
        """Those windows, along the first axis."""


def decode(blocks: BlockFormat, fetched: Sequence[Any]) -> Columns:
    """Blocks laid end to end."""
    fields = blocks.fields
    columns = chunks.read_columns(fetched, [(f.dtype, (blocks.rows, *f.shape)) for f in fields])
    return {field.name: column for field, column in zip(fields, columns, strict=True)}


class WindowPool:
    """Uses every window of each fetch once, so all windows in the table are equally likely."""

    def __init__(
        self,
        connection: Connection,
        table: str,
        blocks: BlockFormat,
        cut: Cut,
        *,
        read_once: bool,
        rng: np.random.Generator,
    ) -> None:
        self._connection = connection
        self._table = table
        self._blocks = blocks
        self._cut = cut
        self._taker = Taker(connection, table) if read_once else None
        self._rng = rng
        self._lock = threading.Lock()  # Each iterator over a dataset has a thread of its own.
        self._rows: Columns = {}
        self._starts = np.zeros(0, np.int64)
        self._gathered: list[Columns] = []  # What a batch that could not be filled has so far.
        self._gathered_count = 0

    @property
    def held(self) -> int:
        """Windows that have left the table and have not been handed out."""
        return len(self._starts) + self._gathered_count

    def take(self, count: int, *, accept_fewer: bool = False) -> Columns | None:
        """None if the table cannot fill the batch now. Neither that nor an error loses a window."""
        with self._lock:
            while self._gathered_count < count and (len(self._starts) or self._refill()):
                starts, self._starts = np.split(self._starts, [count - self._gathered_count])
                if len(starts):
                    self._gathered.append(self._cut.gather(self._rows, starts))
                    self._gathered_count += len(starts)
            if self._gathered_count < (1 if accept_fewer else count):
                return None
            parts, self._gathered, self._gathered_count = self._gathered, [], 0
        if len(parts) == 1:
            return parts[0]
        return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}

    def _refill(self) -> bool:
        """Whether it is worth looking for windows again."""
        most = max(min(_POOL_BLOCKS, _POOL_BYTES // self._blocks.nbytes), 1)
        if self._taker is not None:
            fetched = self._taker.take(most)
        else:
            # The pool is stale data, so it stays in proportion to a small table.
            count = min(2 * self._connection.tables()[self._table].size, most)
            fetched = self._connection.sample(self._table, count, 120.0) if count else []
        if not fetched:
            return False
        self._rows = decode(self._blocks, fetched)
        self._starts = self._rng.permutation(self._cut.starts(self._rows))
        return self._taker is not None or len(self._starts) > 0
