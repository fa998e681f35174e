"""Turns blocks from the disk into the serialized requests that put them in a table of draws.

A block is a run of rows (time steps of one environment), saved as a serialized Reverb chunk.
"""

import numpy as np
from google.protobuf.message import DecodeError

from sluice_client.errors import DataError
from sluice_client.wire import chunks, reverb_protocol
from sluice_client.wire.blocks import BlockFormat
from sluice_client.wire.compression import LARGE_ROW_BYTES

from . import block_requests

_CHUNKS_TAG = b"\x0a"  # Protobuf's tag for `InsertRequest.chunks`: field 1, with a length.
_VARINT_BITS = 7
_VARINT_CONTINUES = 1 << _VARINT_BITS


class DrawRequests:
    """Makes the requests for blocks of one format. Any thread may use it.

    Args:
        block_format: The format of the blocks.
        unpacks: Whether to turn packed columns into ones that Reverb's own client can decode.
    """

    def __init__(self, block_format: BlockFormat, *, unpacks: bool) -> None:
        template = block_requests.template(block_format)
        self._empty_tensors = template.chunks[0].data.tensors
        self._item = reverb_protocol.InsertRequest(items=template.items).SerializeToString()
        self._bytes_to_unpack = {  # By the column's position.
            position: field.nbytes * block_format.rows
            for position, field in enumerate(block_format.fields)
            if unpacks and field.nbytes >= LARGE_ROW_BYTES
        }

    def make(self, chunk: bytes | memoryview, key: int, table: str, probability: float) -> bytes:
        """Returns an `InsertRequest` for a chunk under this key, with `probability` as priority.

        The item gets a key of its own, since a table may hold the same block twice. Raises
        `DataError` if the chunk must be unpacked and is malformed.
        """
        if self._bytes_to_unpack:
            try:
                chunk = self._unpacked(chunk)
            except (DecodeError, IndexError):
                raise DataError("a block is malformed") from None
        request = reverb_protocol.InsertRequest.FromString(self._item)
        item = request.items[0]
        item.key = chunks.new_key()
        item.table = table
        item.priority = probability
        for column in item.trajectory.columns:
            column.slices[0].chunk_key = key
        # Protobuf messages merge when they are joined, so the chunk need not be parsed.
        key_field = reverb_protocol.Chunk(key=key).SerializeToString()
        length = _varint(len(chunk) + len(key_field))
        return b"".join([_CHUNKS_TAG, length, chunk, key_field, request.SerializeToString()])

    def _unpacked(self, serialized: bytes | memoryview) -> bytes | memoryview:
        chunk = reverb_protocol.Chunk.FromString(bytes(serialized))
        tensors = chunk.data.tensors
        packed = [place for place in self._bytes_to_unpack if chunks.is_packed(tensors[place])]
        for position in packed:
            column = np.empty(self._bytes_to_unpack[position], np.uint8)
            chunks.decompress_into(tensors[position], column)
            tensors[position].CopyFrom(self._empty_tensors[position])
            tensors[position].content = chunks.compress(column)
        return chunk.SerializeToString() if packed else serialized


def _varint(number: int) -> bytes:
    """Encodes a length as protobuf does: seven bits to a byte, lowest first."""
    encoded = bytearray()
    while number >= _VARINT_CONTINUES:
        encoded.append(number % _VARINT_CONTINUES | _VARINT_CONTINUES)
        number >>= _VARINT_BITS
    encoded.append(number)
    return bytes(encoded)
