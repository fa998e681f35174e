"""Turns blocks, as Reverb sends them, into NumPy columns.

A block is a run of rows, and a row is one time step of one environment.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from sluice_client.errors import DataError
from sluice_client.wire.blocks import BlockFormat
from sluice_client.wire.chunks import decompress_into
from sluice_client.wire.layout import Field

Columns = dict[str, np.ndarray]  # Arrays by field name, which share their first axis.

_NOT_A_BLOCK = (
    "An item is not a Sluice block of this table's format. Only the server may write those."
)


class BlockDecoder:
    """Decompresses up to `capacity` blocks end to end, into buffers that it can use again.

    For large rows, the first touch of fresh memory costs more than all else in reading them.
    The columns that are named in `without` are skipped. Those in `appended` follow the format's own
    in a chunk.
    """

    def __init__(
        self,
        block_format: BlockFormat,
        capacity: int,
        without: Sequence[str] = (),
        appended: Sequence[Field] = (),
    ) -> None:
        self.capacity = capacity
        self._block_rows = block_format.rows
        self._block_count = 0
        # Both are keyed by the column's position in a chunk.
        self._fields = {
            position: field
            for position, field in enumerate([*block_format.fields, *appended])
            if field.name not in without
        }
        self._buffers = {
            position: np.empty((capacity, block_format.rows * field.nbytes), np.uint8)
            for position, field in self._fields.items()
        }
        self._nonempty_buffers = [
            (position, buffer) for position, buffer in self._buffers.items() if buffer.shape[1]
        ]

    def clear(self) -> None:
        """Forgets the blocks so far. The next ones overwrite the arrays that `columns` gave."""
        self._block_count = 0

    def add(self, chunk: Any) -> None:
        """Appends the block in a Reverb chunk. Raises `DataError` if it is of another format."""
        tensors = chunk.data.tensors
        slot = self._block_count
        try:
            for position, buffer in self._nonempty_buffers:
                decompress_into(tensors[position], buffer[slot])
        except (DataError, IndexError):
            raise DataError(_NOT_A_BLOCK) from None
        self._block_count += 1

    def columns(self) -> Columns:
        """Returns the rows of the blocks so far, as views of the buffers."""
        rows = self._block_count * self._block_rows
        return {
            field.name: np.ndarray((rows, *field.shape), field.dtype, self._buffers[position])
            for position, field in self._fields.items()
        }


def row_count(chunk: Any) -> int:
    """Returns how many rows the block in a Reverb chunk has, with its context and padding."""
    return chunk.range.end - chunk.range.start + 1


def decode(block_format: BlockFormat, chunks: Sequence[Any]) -> Columns:
    """Returns the rows of the blocks in `chunks`, laid end to end in memory of their own."""
    decoder = BlockDecoder(block_format, len(chunks))
    for chunk in chunks:
        decoder.add(chunk)
    return decoder.columns()
