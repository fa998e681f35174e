"""Packs a whole nest into bytes and unpacks it, a piece at a time, with no second copy of it.

The bytes are the length of a header, the header in JSON, and then each array in C order.
"""

import contextlib
import math
import struct
from collections.abc import Iterable, Iterator
from typing import Annotated, Any

import msgspec
import numpy as np

from sluice_client.errors import DataError
from sluice_client.wire.nest import Node, Path, builder, leaf_paths
from sluice_client.wire.weights import MOST_ARRAY_BYTES, MOST_HEADER_BYTES, PIECE_BYTES

from . import arrays, bfloat16, structure

_HEADER_LENGTH = struct.Struct("<I")


class _Leaf(msgspec.Struct, frozen=True, array_like=True):
    dtype: str
    shape: tuple[Annotated[int, msgspec.Meta(ge=0)], ...]

    @property
    def packed_dtype(self) -> np.dtype:
        if self.dtype in bfloat16.NAMES:
            return np.dtype(np.int16)
        if self.dtype not in arrays.FIELD_DTYPES:
            raise DataError(f"they hold {self.dtype}, which this release does not know")
        return np.dtype(self.dtype)


class _Header(msgspec.Struct, frozen=True):
    nest: Node
    leaves: list[_Leaf]


class PackedNest:
    """A nest that is ready to be sent. It shares the arrays' memory, so they must not change.

    Attributes:
        nbytes: The size of all its pieces together.

    Raises:
        DataError: The nest holds something other than numbers, or is too large.
    """

    def __init__(self, nest: Any) -> None:
        node, values = structure.flatten(nest)
        converted = [_convert(path, value) for path, value in values.items()]
        self._arrays = [array for _, array in converted]
        array_bytes = sum(array.nbytes for array in self._arrays)
        if array_bytes > MOST_ARRAY_BYTES:
            raise DataError(
                f"The weights take {array_bytes:,} bytes, and the limit is {MOST_ARRAY_BYTES:,}. "
                "Publish them in parts, under several names, or in a narrower dtype."
            )
        header = msgspec.json.encode(_Header(node, [leaf for leaf, _ in converted]))
        self._header = _HEADER_LENGTH.pack(len(header)) + header
        if len(self._header) > MOST_HEADER_BYTES:
            raise DataError(
                f"The keys and shapes of the weights' {len(values):,} arrays take over "
                f"{MOST_HEADER_BYTES >> 20} MiB. Give numbers in arrays, and not in lists."
            )
        self.nbytes = len(self._header) + array_bytes

    def pieces(self) -> Iterator[bytes]:
        """Yields a copy of its bytes, `PIECE_BYTES` at a time. The last piece may be shorter."""
        parts = []
        room = PIECE_BYTES
        for unsent in self._sections():
            while unsent:
                part = unsent[:room]
                unsent = unsent[room:]
                parts.append(part)
                room -= len(part)
                if room == 0:
                    yield b"".join(parts)
                    parts = []
                    room = PIECE_BYTES
        if parts:
            yield b"".join(parts)

    def _sections(self) -> Iterator[memoryview]:
        yield memoryview(self._header)
        for array in self._arrays:
            yield _bytes_of(np.ascontiguousarray(array))


def unpack(pieces: Iterable[bytes], nbytes: int) -> Any:
    """Returns the nest in `nbytes` of a `PackedNest`'s pieces. Each array is new and writable.

    Raises `DataError`, whose message is a clause about "the weights", if they are malformed.
    """
    source = _PieceReader(pieces)
    (header_length,) = _HEADER_LENGTH.unpack(source.read(_HEADER_LENGTH.size))
    if header_length > MOST_HEADER_BYTES:
        raise DataError("their header is too long")
    header = _parse_header(source.read(header_length))
    sizes = [leaf.packed_dtype.itemsize * math.prod(leaf.shape) for leaf in header.leaves]
    if _HEADER_LENGTH.size + header_length + sum(sizes) != nbytes:
        raise DataError("their size is not the one that their header gives")
    return builder(header.nest)([_read_array(source, leaf) for leaf in header.leaves])


class _PieceReader:
    """Reads from a series of pieces as if they were one string of bytes."""

    def __init__(self, pieces: Iterable[bytes]) -> None:
        self._pieces = iter(pieces)
        self._unread = memoryview(b"")

    def read(self, count: int) -> bytearray:
        data = bytearray(count)
        self.fill(memoryview(data))
        return data

    def fill(self, unfilled: memoryview) -> None:
        while unfilled:
            if not self._unread:
                self._unread = self._next_piece()
            count = min(len(unfilled), len(self._unread))
            unfilled[:count] = self._unread[:count]
            unfilled = unfilled[count:]
            self._unread = self._unread[count:]

    def _next_piece(self) -> memoryview:
        piece = next(self._pieces, None)
        if piece is None:
            raise DataError("they end early")
        return memoryview(piece)


def _convert(path: Path, value: Any) -> tuple[_Leaf, np.ndarray]:
    bfloat16_name = bfloat16.name_of(value)
    if bfloat16_name is not None:
        # What has no plain bits, such as a sparse tensor, is refused below.
        with contextlib.suppress(*arrays.CONVERSION_ERRORS):
            value = bfloat16.to_bits(value)
    array = arrays.as_numbers(path, value)
    return _Leaf(bfloat16_name or array.dtype.name, array.shape), array


def _parse_header(text: bytearray) -> _Header:
    try:
        header: _Header = msgspec.json.decode(text, type=_Header)
        leaf_count = len(list(leaf_paths(header.nest)))
    except (ValueError, RecursionError) as error:
        raise DataError(f"their header is malformed ({error})") from None
    if leaf_count != len(header.leaves):
        raise DataError("their header does not describe each leaf of their nest")
    return header


def _read_array(source: _PieceReader, leaf: _Leaf) -> np.ndarray:
    array = np.empty(leaf.shape, leaf.packed_dtype)
    source.fill(_bytes_of(array))
    return bfloat16.from_bits(array, leaf.dtype) if leaf.dtype in bfloat16.NAMES else array


def _bytes_of(contiguous: np.ndarray) -> memoryview:
    return contiguous.reshape(-1).view(np.uint8).data
