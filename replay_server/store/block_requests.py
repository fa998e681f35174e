"""Turns blocks into the serialized requests that insert them into Reverb's tables.

A block is a run of rows (time steps of one environment). It is stored as one chunk, and each table
that holds it has an item which refers to that chunk.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from sluice_client.wire import arrivals, chunks, reverb_protocol
from sluice_client.wire.blocks import BlockFormat
from sluice_client.wire.compression import LARGE_ROW_BYTES, Compressor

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
    """Makes the chunks and the requests for blocks of one format. It is not thread-safe.

    Setting a protobuf's fields from Python is slow, and most are the same for every block. So each
    request starts as a copy of a template.

    Args:
        block_format: The format of the blocks.
        packs: Whether to pack the large columns that shrink, which only Sluice's readers decode.
    """

    def __init__(self, block_format: BlockFormat, *, packs: bool) -> None:
        self._template = template(block_format).SerializeToString()
        self._no_arrivals = np.zeros(block_format.rows, arrivals.DTYPE)
        self._compressors = {  # By the column's position.
            position: Compressor()
            for position, field in enumerate(block_format.fields)
            if packs and field.nbytes >= LARGE_ROW_BYTES
        }

    def make(self, block: Block, key: int, tables: Sequence[str], priority: float) -> BlockRequest:
        """Compresses a block into a request, with an item of this key in each table."""
        request = reverb_protocol.InsertRequest.FromString(self._template)
        chunk = request.chunks[0]
        chunk.key = key
        chunk.range.episode = block.id  # By this, a reader puts a queue's blocks in order.
        stored_bytes = self._fill(chunk, block)
        item = request.items[0]
        item.key = key
        item.table = tables[0]
        item.priority = priority
        for column in item.trajectory.columns:
            column.slices[0].chunk_key = key
        for table in tables[1:]:
            request.items.append(item)
            request.items[-1].table = table
        return BlockRequest(request.SerializeToString(), stored_bytes)

    def make_chunk(self, block: Block) -> bytes:
        """Compresses a block into a serialized chunk that has no key yet."""
        chunk = reverb_protocol.InsertRequest.FromString(self._template).chunks[0]
        self._fill(chunk, block)
        return chunk.SerializeToString()

    def _fill(self, chunk: Any, block: Block) -> int:
        """Stores a block's columns in a chunk of the template, and returns their size there."""
        numbers = self._no_arrivals if block.notes is None else block.notes.arrivals
        columns = [*block.columns, arrivals.to_differences(numbers)]
        stored_bytes = 0
        for position, (tensor, column) in enumerate(zip(chunk.data.tensors, columns, strict=True)):
            content = None
            if position in self._compressors:
                content = self._compressors[position].compress(column.ravel().view(np.uint8))
            if content is None:
                content = chunks.compress(column)
                tensor.content = content
            else:
                chunks.store_packed(tensor, content)
            stored_bytes += len(content)
        return stored_bytes


def template(block_format: BlockFormat) -> Any:
    """Returns an `InsertRequest` for one block, without its content, its keys and its table."""
    request = reverb_protocol.InsertRequest()
    no_rows = [np.zeros((0, *field.shape), field.dtype) for field in block_format.fields]
    chunks.add_whole_item(request, no_rows, [""])
    chunk = request.chunks[0]
    chunks.add_tensor(chunk, np.zeros(0, arrivals.DTYPE))
    chunk.ClearField("key")
    chunk.tensor_count += 1
    chunk.range.end = block_format.rows - 1
    chunk.uncompressed_size = block_format.nbytes
    for tensor in chunk.data.tensors:
        tensor.shape.dim[0].size = block_format.rows
        tensor.ClearField("content")
    for column in request.items[0].trajectory.columns:
        column.slices[0].length = block_format.rows
    return request
