"""Finds the sliding windows of one episode, and stores their rows as Reverb chunks."""

import collections
import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np

from sluice_client.wire import chunks, reverb_protocol


@dataclasses.dataclass
class Chunk:
    """Consecutive rows of an episode, compressed. Reverb stores them once for all their items."""

    start: int  # The number of its first row in the episode.
    end: int  # One past its last row.
    key: int
    proto: Any  # The `Chunk` message that carries the rows.
    whole_slices: list[bytes]  # For each column, an encoded reference to all of its rows.
    stream: object = None  # The stream that it was last sent on. Only that one can refer to it.


class EpisodeWindows:
    """Finds the windows in one episode's rows, and keeps only the rows that a window still needs.

    A row is one time step. A window is `length` consecutive rows, and one starts at every
    `stride`-th row. To send the complete windows, call `seal`, then `trajectory` for each one in
    `ready`, and then `release`.

    Attributes:
        row_count: The rows that the episode has had so far.
        ready: The first row of each complete window that has not been released.
        chunks: The sealed rows that a ready or future window needs, oldest first.
    """

    def __init__(self, length: int, stride: int) -> None:
        self.row_count = 0
        self.ready: list[int] = []
        self.chunks: collections.deque[Chunk] = collections.deque()
        self._length = length
        self._stride = stride
        self._next_start = 0  # The first row of the next window to be completed.
        self._unsealed_rows: list[Sequence[np.ndarray]] = []
        self._episode_key = chunks.new_key()

    @property
    def has_leftover_rows(self) -> bool:
        """Whether the episode has rows, and the last of them does not complete a window."""
        if self.row_count < self._length:
            return self.row_count > 0
        return (self.row_count - self._length) % self._stride != 0

    def append(self, row: Sequence[np.ndarray]) -> None:
        """Adds a row, which has an array for each column."""
        if self.row_count >= self._next_start:
            self._unsealed_rows.append(row)
        else:  # The row lies between two windows and is dropped, but a chunk can have no gap.
            self.seal()
        self.row_count += 1
        if self.row_count == self._next_start + self._length:
            self.ready.append(self._next_start)
            self._next_start += self._stride

    def seal(self) -> None:
        """Compresses the newest rows into a chunk, so that windows can refer to them."""
        rows = self._unsealed_rows
        if not rows:
            return
        columns = [np.stack(column) for column in zip(*rows, strict=True)]
        start = self.row_count - len(rows)
        proto = reverb_protocol.Chunk()
        chunks.fill_chunk(proto, columns, self._episode_key, start)
        whole_slices = _encode_slices(proto.key, 0, len(rows), len(columns))
        self.chunks.append(Chunk(start, self.row_count, proto.key, proto, whole_slices))
        self._unsealed_rows = []

    def trajectory(self, start: int) -> Any:
        """Returns Reverb's references to the rows of the sealed window that begins at `start`."""
        end = start + self._length
        slices_by_chunk = []
        for chunk in self.chunks:
            if start <= chunk.start and chunk.end <= end:
                slices_by_chunk.append(chunk.whole_slices)
            elif start < chunk.end and chunk.start < end:
                first_row = max(start, chunk.start)
                length = min(end, chunk.end) - first_row
                offset = first_row - chunk.start
                column_count = len(chunk.whole_slices)
                slices_by_chunk.append(_encode_slices(chunk.key, offset, length, column_count))
        trajectory = reverb_protocol.Trajectory()
        for column_slices in zip(*slices_by_chunk, strict=True):
            trajectory.columns.add().MergeFromString(b"".join(column_slices))
        return trajectory

    def release(self) -> None:
        """Forgets the windows that were ready, and the chunks that only they needed."""
        self.ready = []
        while self.chunks and self.chunks[0].end <= self._next_start:
            self.chunks.popleft()


def _encode_slices(chunk_key: int, offset: int, length: int, column_count: int) -> list[bytes]:
    """Returns, for each column, an encoded reference to some rows of one chunk.

    Protobuf messages merge when joined, so joining such references gives a column that lists them.
    """
    column = reverb_protocol.Column()
    chunk_slice = column.slices.add(chunk_key=chunk_key, offset=offset, length=length)
    encoded = []
    for index in range(column_count):
        chunk_slice.index = index
        encoded.append(column.SerializeToString())
    return encoded
