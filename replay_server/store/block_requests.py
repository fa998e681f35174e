"""Turns blocks into the serialized requests that insert them into Reverb's tables.

A block is a run of rows (time steps of one environment). It is stored as one chunk, and each table
that holds it has an item which refers to that chunk.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sluice_client.wire import arrivals, chunks, reverb_protocol
from sluice_client.wire.blocks import BlockFormat

from .interface import Block


class BlockRequest(NamedTuple):
    """The insertion of one block.

    Attributes:
        serialized: An `InsertRequest`. Several can be joined into one.
        stored_bytes: The size of the block's compressed columns.
    """

    serialized: bytes
    stored_bytes: int


class BlockRequests:
    """Makes the requests for blocks of one format.

    Setting a protobuf's fields from Python is slow, and most are the same for every block. So each
    request starts as a copy of a template.
    """

    def __init__(self, block_format: BlockFormat) -> None:
        request = reverb_protocol.InsertRequest()
        no_rows = [np.zeros((0, *field.shape), field.dtype) for field in block_format.fields]
        chunks.add_whole_item(request, no_rows, [""])
        chunk = request.chunks[0]
        chunks.add_tensor(chunk, np.zeros(0, arrivals.DTYPE))
        chunk.tensor_count += 1
        chunk.range.end = block_format.rows - 1
        chunk.uncompressed_size = block_format.nbytes
        for tensor in chunk.data.tensors:
            tensor.shape.dim[0].size = block_format.rows
        for column in request.items[0].trajectory.columns:
            column.slices[0].length = block_format.rows
        self._template = request.SerializeToString()
        self._no_arrivals = np.zeros(block_format.rows, arrivals.DTYPE)

    def make(self, block: Block, key: int, tables: Sequence[str], priority: float) -> BlockRequest:
        """Compresses a block into a request, with an item of this key in each table."""
        request = reverb_protocol.InsertRequest.FromString(self._template)
        chunk = request.chunks[0]
        chunk.key = key
        chunk.range.episode = block.id  # By this, a reader puts a queue's blocks in order.
        numbers = self._no_arrivals if block.notes is None else block.notes.arrivals
        contents = list(map(chunks.compress, [*block.columns, arrivals.to_differences(numbers)]))
        for tensor, content in zip(chunk.data.tensors, contents, strict=True):
            tensor.content = content
        item = request.items[0]
        item.key = key
        item.table = tables[0]
        item.priority = priority
        for column in item.trajectory.columns:
            column.slices[0].chunk_key = key
        for table in tables[1:]:
            request.items.append(item)
            request.items[-1].table = table
        return BlockRequest(request.SerializeToString(), sum(map(len, contents)))
