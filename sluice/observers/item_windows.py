"""The sliding windows of one environment, as Reverb chunks and items that refer to them."""

import collections
import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np

from sluice_client.wire import chunks, reverb_protocol


@dataclasses.dataclass
class Chunk:
    start: int
    end: int
    key: int
    proto: Any
    whole: list[bytes]  # `_slices` for all of it.
    stream: object = None  # The stream on which the server holds it.


class Windows:
    """One episode's windows. It keeps only the rows that a window still needs."""

    def __init__(self, length: int, stride: int) -> None:
        self.count = 0  # Rows so far.
        self.ready: list[int] = []  # The starts of complete windows that have not been sent.
        self.chunks: collections.deque[Chunk] = collections.deque()
        self._length, self._stride = length, stride
        self._next_start = 0
        self._rows: list[Sequence[np.ndarray]] = []  # The newest rows, not yet in a chunk.
        self._episode = chunks.new_key()

    def append(self, row: Sequence[np.ndarray]) -> None:
        if self.count >= self._next_start:
            self._rows.append(row)
        else:  # Between two windows. A chunk's rows must be consecutive.
            self.seal()
        self.count += 1
        if self.count == self._next_start + self._length:
            self.ready.append(self._next_start)
            self._next_start += self._stride

    def seal(self) -> None:
        if self._rows:
            columns = [np.stack(column) for column in zip(*self._rows, strict=True)]
            start, proto = self.count - len(self._rows), reverb_protocol.Chunk()
            chunks.fill_chunk(proto, columns, self._episode, start)
            whole = _slices(proto.key, 0, len(self._rows), len(columns))
            self.chunks.append(Chunk(start, self.count, proto.key, proto, whole))
            self._rows = []

    def trajectory(self, start: int) -> Any:
        """What an item for the sealed window that begins at `start` refers to."""
        end, parts = start + self._length, []
        for chunk in self.chunks:
            if start <= chunk.start and chunk.end <= end:
                parts.append(chunk.whole)
            elif start < chunk.end and chunk.start < end:
                first, last = max(start, chunk.start), min(end, chunk.end)
                parts.append(
                    _slices(chunk.key, first - chunk.start, last - first, len(chunk.whole))
                )
        trajectory = reverb_protocol.Trajectory()
        for column in zip(*parts, strict=True):
            trajectory.columns.add().MergeFromString(b"".join(column))
        return trajectory

    def release(self) -> None:
        """Forgets the windows that were ready, and the chunks that only they needed."""
        self.ready = []
        while self.chunks and self.chunks[0].end <= self._next_start:
            self.chunks.popleft()


def _slices(key: int, offset: int, length: int, columns: int) -> list[bytes]:
    """For each column, its part of one chunk, encoded so that joining parts lists them."""
    column = reverb_protocol.Column()
    part = column.slices.add(chunk_key=key, offset=offset, length=length)
    encoded = []
    for index in range(columns):
        part.index = index
        encoded.append(column.SerializeToString())
    return encoded
