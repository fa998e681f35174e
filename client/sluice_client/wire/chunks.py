"""Packs NumPy columns and byte strings into Reverb's chunks and items, and unpacks them.

In Reverb a chunk holds data: one tensor for each column, compressed with Snappy. An item is an
entry of a table, and refers to slices of chunks.

Snappy shrinks frames only about a fifth as much as Zstandard does. So Sluice may store a column
*packed*, as a string tensor with one Zstandard frame, which Reverb's own client cannot decode.
"""

import random
from collections.abc import Mapping, Sequence
from typing import Any

import cramjam
import numpy as np

from sluice_client.errors import DataError

from . import compression, reverb_protocol

# TensorFlow's DataType numbers.
_STRING = 7
_DTYPE_NUMBERS = {
    "float32": 1,
    "float64": 2,
    "int32": 3,
    "uint8": 4,
    "int16": 5,
    "int8": 6,
    "object": _STRING,
    "complex64": 8,
    "int64": 9,
    "bool": 10,
    "bfloat16": 14,
    "uint16": 17,
    "complex128": 18,
    "float16": 19,
    "uint32": 22,
    "uint64": 23,
}
_numbers_by_dtype: dict[np.dtype, int] = {}  # `dtype.name` is slow.

_ROW_NUMBER_LIMIT = 2**30  # Reverb counts rows in 32 bits.
_COPY_BELOW_BYTES = 1 << 16  # A smaller column is quicker to copy than to view as bytes.
_LONGEST_VARINT_BYTES = 10
_VARINT_CONTINUES = 0x80

# Not the global generator: two writers that seed that one alike would overwrite each other's items.
_keys = random.SystemRandom()


def new_key() -> int:
    """Returns a random key for a chunk or an item."""
    return _keys.getrandbits(64)


def is_storable(dtype: np.dtype) -> bool:
    """Returns whether a chunk can hold a column of this dtype."""
    return dtype.name in _DTYPE_NUMBERS and dtype.isnative


def signature(columns: Mapping[str, tuple[str, tuple[int, ...]]]) -> bytes:
    """Returns a table's serialized signature, given each column's dtype and shape by name."""
    structure = reverb_protocol.Structure()
    for name, (dtype, shape) in columns.items():
        dims = [{"size": size} for size in shape]
        spec = {"dtype": _DTYPE_NUMBERS[dtype], "shape": {"dim": dims}}
        structure.dict.entries.add(key=name, value={"tensor": spec})
    return structure.SerializeToString()


def fill_chunk(chunk: Any, columns: Sequence[np.ndarray], episode: int = 0, start: int = 0) -> None:
    """Stores columns of equal length in an empty `Chunk`, and gives it a new key.

    `episode` and `start` tell Reverb which episode the rows belong to, and where in it they begin.
    """
    chunk.key = new_key()
    chunk.range.episode = episode
    chunk.range.start = start % _ROW_NUMBER_LIMIT
    chunk.range.end = chunk.range.start + len(columns[0]) - 1
    chunk.tensor_count = len(columns)
    chunk.uncompressed_size = sum(column.nbytes for column in columns)
    for column in columns:
        add_tensor(chunk, column)


def add_tensor(chunk: Any, column: np.ndarray) -> None:
    """Appends a column to a chunk's tensors, and leaves the chunk's counts to the caller."""
    number = _numbers_by_dtype.get(column.dtype)
    if number is None:
        number = _DTYPE_NUMBERS[column.dtype.name]
        _numbers_by_dtype[column.dtype] = number
    tensor = chunk.data.tensors.add(dtype=number)
    for size in column.shape:
        tensor.shape.dim.add(size=size)
    if number == _STRING:
        tensor.strings.extend(s.encode() if isinstance(s, str) else s for s in column.flat)
    else:
        tensor.content = compress(column)


def compress(column: np.ndarray) -> bytes:
    """Returns the `content` of the tensor for a column of numbers."""
    if column.nbytes < _COPY_BELOW_BYTES:
        return bytes(cramjam.snappy.compress_raw(column.tobytes()))
    raw: Any = column.ravel().view(np.uint8)
    # `compress_raw` would first fill this much memory with zeros.
    room: Any = np.empty(cramjam.snappy.compress_raw_max_len(raw), np.uint8)
    size = cramjam.snappy.compress_raw_into(raw, room)
    return room[:size].tobytes()


def store_packed(tensor: Any, packed: bytes) -> None:
    """Makes the empty tensor of a column of numbers hold that column as a Zstandard frame."""
    tensor.dtype = _STRING
    del tensor.shape.dim[1:]
    tensor.strings.append(packed)


def is_packed(tensor: Any) -> bool:
    """Returns whether the tensor of a column of numbers was filled by `store_packed`."""
    return tensor.dtype == _STRING


def decompress_into(tensor: Any, buffer: Any) -> None:
    """Fills a flat buffer of bytes with a tensor's numbers. Raises `DataError` if they differ."""
    content = tensor.content
    if not content and is_packed(tensor) and tensor.strings:
        compression.decompress_into(tensor.strings[0], buffer)
        return
    try:
        size = cramjam.snappy.decompress_raw_into(content, buffer)
    except cramjam.DecompressionError as error:
        raise DataError(f"a column is malformed: {error}") from None
    if size != len(buffer):
        raise DataError(f"a column has {size} bytes, and should have {len(buffer)}")


def add_whole_item(request: Any, columns: Sequence[np.ndarray], tables: Sequence[str]) -> int:
    """Adds `columns` to an `InsertRequest` as one chunk, with an item for all of it in each table.

    Returns the key, which the chunk and the items share.
    """
    chunk = request.chunks.add()
    fill_chunk(chunk, columns)
    key = chunk.key
    rows = len(columns[0])
    item = request.items.add(key=key, table=tables[0], priority=1.0)
    for index in range(len(columns)):
        item.trajectory.columns.add().slices.add(chunk_key=key, length=rows, index=index)
    for table in tables[1:]:
        request.items.append(item)
        request.items[-1].table = table
    return key


def bytes_request(table: str, *values: bytes) -> Any:
    """Returns an `InsertRequest` for one item in `table`, with a column for each byte string."""
    request = reverb_protocol.InsertRequest()
    add_whole_item(request, [np.array([value], dtype=object) for value in values], [table])
    return request


def read_bytes(chunk: Any) -> list[bytes]:
    """Returns the byte string in each column of a chunk. Raises `DataError` for other chunks."""
    values = []
    for tensor in chunk.data.tensors:
        if tensor.dtype != _STRING or any(dim.size != 1 for dim in tensor.shape.dim):
            raise DataError("the item is not one byte string")
        if tensor.strings:
            values.append(tensor.strings[0])
        else:  # Reverb's own writers put the string behind its length.
            values.append(_after_varint(tensor.content))
    if not values:
        raise DataError("the item is empty")
    return values


def _after_varint(content: bytes) -> bytes:
    """Returns what follows the variable-length integer at the start of `content`."""
    for position, byte in enumerate(content[:_LONGEST_VARINT_BYTES]):
        if byte < _VARINT_CONTINUES:
            return content[position + 1 :]
    return content[1:]
