"""The rows of one flush as one byte string. docs/formats.md describes the format."""

import dataclasses
import functools
import struct
from typing import Annotated, Any

import msgspec
import numpy as np

from sluice_client.errors import DataError

from .layout import Layout, RowKind

VERSION = 1
MAX_MESSAGE_BYTES = 256 << 20
MAX_HEADER_BYTES = 4 << 20
MAX_ENVS = 1 << 16
WRITER_BITS = 47  # With the environment's number, a writer's id fits an int64.

_MAGIC = b"SLCM"
_PREFIX = struct.Struct("<4sHI")
_Count = Annotated[int, msgspec.Meta(ge=0, lt=1 << 62)]


class Episode(msgspec.Struct, frozen=True, omit_defaults=True):
    env: int
    total_reward: float
    steps: int
    stage: int = 0  # Of the curriculum, when it began.


class Header(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """Readers ignore keys that they do not know, so later versions can add some."""

    writer: Annotated[int, msgspec.Meta(ge=0, lt=1 << WRITER_BITS)]
    name: Annotated[str, msgspec.Meta(max_length=300)]
    sequence: _Count  # From 1. A heartbeat has 0, and is neither numbered nor stored.
    steps: _Count  # All that the writer has sent, this message included.
    calls: _Count
    first_rows: Annotated[tuple[_Count, ...], msgspec.Meta(min_length=1, max_length=MAX_ENVS)]
    layout: msgspec.Raw
    episodes: tuple[Episode, ...] = ()
    # Let readers have every row so far, even those in a block that is not full.
    make_available: bool = msgspec.field(default=False, name="cut")
    closed: bool = False
    imported: bool = False  # The rows come from a dataset, so the writer is not an actor.
    stats: dict[str, float] = {}  # Now and then: how the writer is doing.


@dataclasses.dataclass(frozen=True)
class Message:
    header: Header
    layout: Layout
    kinds: np.ndarray  # [calls, envs]
    columns: dict[str, np.ndarray]  # [calls, envs, ...]

    @property
    def steps(self) -> int:
        return int(np.count_nonzero(self.kinds == RowKind.STEP.value))


_header_decoder: Any = msgspec.json.Decoder(Header)


def encode_layout(layout: Layout) -> msgspec.Raw:
    return msgspec.Raw(msgspec.json.encode(layout))


@functools.lru_cache(maxsize=8)
def _decode_layout(text: bytes) -> Layout:
    layout: Layout = msgspec.json.decode(text, type=Layout)
    names = [field.name for field in layout.fields]
    if len(set(names)) != len(names) or any(name.startswith("row/") for name in names):
        raise DataError("its layout has a name twice, or one that starts with 'row/'")
    if layout.row_bytes > MAX_MESSAGE_BYTES:
        raise DataError(f"one of its rows is larger than {MAX_MESSAGE_BYTES} bytes")
    return layout


def encode(header: Header, columns: list[np.ndarray]) -> bytes:
    """Takes contiguous columns, whole or in pieces: the kinds, and then the layout's fields."""
    text = msgspec.json.encode(header)
    parts: list = [_PREFIX.pack(_MAGIC, VERSION, len(text)), text, *columns]
    return b"".join(parts)


def decode_header(data: bytes) -> Header:
    if len(data) > MAX_MESSAGE_BYTES:
        raise DataError(f"it has {len(data)} bytes, and the limit is {MAX_MESSAGE_BYTES}")
    if len(data) < _PREFIX.size or data[:4] != _MAGIC:
        raise DataError("it is not a Sluice message")
    _, version, length = _PREFIX.unpack_from(data)
    if version != VERSION:
        raise DataError(f"it has format {version} and this release reads {VERSION}; upgrade Sluice")
    if length > MAX_HEADER_BYTES:
        raise DataError(f"its header has {length} bytes, and the limit is {MAX_HEADER_BYTES}")
    try:
        return _header_decoder.decode(data[_PREFIX.size : _PREFIX.size + length])
    except (ValueError, RecursionError) as error:
        raise DataError(f"its header is malformed: {error}") from None


def decode(data: bytes, header: Header | None = None) -> Message:
    """The message, as views of `data`."""
    header = header or decode_header(data)
    try:
        layout = _decode_layout(bytes(header.layout))
    except (ValueError, RecursionError) as error:
        raise DataError(f"its layout is malformed: {error}") from None
    offset = _PREFIX.size + _PREFIX.unpack_from(data)[2]
    outer = (header.calls, len(header.first_rows))
    rows = outer[0] * outer[1]
    expected = offset + rows * (1 + layout.row_bytes)
    if len(data) != expected:
        raise DataError(f"it has {len(data)} bytes where its header promises {expected}")
    kinds: np.ndarray = np.ndarray(outer, np.uint8, data, offset)
    if rows and kinds.max() > max(RowKind):
        raise DataError(f"it has a row of unknown kind {kinds.max()}; upgrade Sluice")
    offset += rows
    columns: dict[str, np.ndarray] = {}
    for field in layout.fields:
        try:
            columns[field.name] = np.ndarray(outer + field.shape, field.dtype, data, offset)
        except ValueError:
            raise DataError(f"{field.name} has the impossible shape {field.shape}") from None
        offset += columns[field.name].nbytes
    return Message(header, layout, kinds, columns)
