"""NumPy columns to and from Reverb's chunks, and the items that refer to them."""

import random
from collections.abc import Mapping, Sequence
from typing import Any

import cramjam
import numpy as np

from sluice_client.errors import DataError

from . import reverb_protocol

# TensorFlow's DataType numbers.
_STRING = 7
_DTYPE_NUMBERS = {
    "float32": 1, "float64": 2, "int32": 3, "uint8": 4, "int16": 5, "int8": 6, "object": _STRING,
    "complex64": 8, "int64": 9, "bool": 10, "bfloat16": 14, "uint16": 17, "complex128": 18,
    "float16": 19, "uint32": 22, "uint64": 23,
}  # fmt: skip
_numbers_by_dtype: dict[np.dtype, int] = {}  # `dtype.name` is slow.
decompress_into = cramjam.snappy.decompress_raw_into

# Not the global generator: two writers that seed that one alike would overwrite each other's items.
_keys = random.SystemRandom()


def new_key() -> int:
    return _keys.getrandbits(64)


def is_storable(dtype: np.dtype) -> bool:
    return dtype.name in _DTYPE_NUMBERS and dtype.isnative


def signature(forms: Mapping[str, tuple[str, tuple[int, ...]]]) -> bytes:
    """A table's signature, from each column's dtype and shape."""
    structure = reverb_protocol.Structure()
    for name, (dtype, shape) in forms.items():
        spec = {"dtype": _DTYPE_NUMBERS[dtype], "shape": {"dim": [{"size": n} for n in shape]}}
        structure.dict.entries.add(key=name, value={"tensor": spec})
    return structure.SerializeToString()


def fill_chunk(chunk: Any, columns: Sequence[np.ndarray], episode: int = 0, start: int = 0) -> None:
    """Stores columns of equal length in `chunk`, under a new key."""
    chunk.key = new_key()
    chunk.range.episode = episode
    chunk.range.start = start % 2**30  # Reverb counts rows in 32 bits.
    chunk.range.end = chunk.range.start + len(columns[0]) - 1
    chunk.tensor_count = len(columns)
    chunk.uncompressed_size = sum(column.nbytes for column in columns)
    for column in columns:
        number = _numbers_by_dtype.get(column.dtype)
        if number is None:
            number = _numbers_by_dtype[column.dtype] = _DTYPE_NUMBERS[column.dtype.name]
        tensor = chunk.data.tensors.add(dtype=number)
        for size in column.shape:
            tensor.shape.dim.add(size=size)
        if number == _STRING:
            tensor.strings.extend(s.encode() if isinstance(s, str) else s for s in column.flat)
        else:
            tensor.content = _compressed(column)


def _compressed(column: np.ndarray) -> bytes:
    raw: Any = column.tobytes() if column.nbytes < 1 << 16 else column.ravel().view(np.uint8)
    return bytes(cramjam.snappy.compress_raw(raw))


def add_whole_item(
    request: Any, columns: Sequence[np.ndarray], tables: Sequence[str], priority: float = 1.0
) -> int:
    """Adds one chunk to `request`, with an item for all of it in each table. Returns their key."""
    chunk = request.chunks.add()
    fill_chunk(chunk, columns)
    key, rows = chunk.key, len(columns[0])
    item = request.items.add(key=key, table=tables[0], priority=priority)
    for index in range(len(columns)):
        item.trajectory.columns.add().slices.add(chunk_key=key, length=rows, index=index)
    for table in tables[1:]:
        request.items.append(item)
        request.items[-1].table = table
    return key


def bytes_request(table: str, *values: bytes) -> Any:
    """A request that inserts one item, with a column for each byte string."""
    request = reverb_protocol.InsertRequest()
    add_whole_item(request, [np.array([value], dtype=object) for value in values], [table])
    return request


def read_bytes(chunk: Any) -> list[bytes]:
    """The byte strings of an item that has one in each column."""
    values = []
    for tensor in chunk.data.tensors:
        if tensor.dtype != _STRING or any(dim.size != 1 for dim in tensor.shape.dim):
            raise DataError("the item is not one byte string")
        if tensor.strings:
            values.append(tensor.strings[0])
        else:  # Reverb's own writers put the string behind its length, a varint.
            content = tensor.content
            skip = next((i for i, byte in enumerate(content[:10]) if byte < 0x80), 0) + 1
            values.append(content[skip:])
    if not values:
        raise DataError("the item is empty")
    return values
