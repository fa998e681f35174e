"""Encodes and decodes messages: the rows that a writer sends at once, as one byte string.

A message covers some calls to a batch of environments, with one row (time step) for each call and
environment. It is a fixed prefix, a header in JSON, and a body. In format 1, the body is the kind
of each row and then each field's column. Format 2 adds a priority for each row. Format 3 is either
of those, with the body compressed. docs/formats.md has the details. Journals keep these bytes for
ever.
"""

import dataclasses
import functools
import logging
import struct
from collections.abc import Sequence
from typing import Annotated, Any

import msgspec
import numpy as np

from sluice_client.errors import DataError

from . import compression
from .layout import Layout, RowKind
from .priorities import check_given as check_given_priorities

PACKED_VERSION = 3
MAX_MESSAGE_BYTES = 256 << 20  # Also once it is unpacked.
MAX_HEADER_BYTES = 4 << 20
LARGE_MESSAGE_BYTES = 4 << 20  # Only a single huge call makes a message of this size.
MAX_ENVS = 1 << 16
MAX_ROWS = 1 << 18  # In a new message. A saved one is read whatever it has.
MAX_METRICS = 32  # Of one episode.
MAX_METRIC_NAME = 100  # In characters.
WRITER_BITS = 47  # With the environment's number, a writer's id fits an int64.

_MAGIC = b"SLCM"
_PLAIN_VERSION = 1
_PRIORITIES_VERSION = 2
_PRIORITY = np.dtype("<f4")
_PREFIX = struct.Struct("<4sHI")  # The magic bytes, the version and the header's length.
_INNER_VERSION = struct.Struct("<H")  # A packed body starts with the version that it unpacks to.
_Count = Annotated[int, msgspec.Meta(ge=0, lt=1 << 62)]
_MetricName = Annotated[str, msgspec.Meta(max_length=MAX_METRIC_NAME)]

_log = logging.getLogger("sluice")


class LaterFormat(DataError):
    """A message that only a later release of Sluice can read."""


class Episode(msgspec.Struct, frozen=True, omit_defaults=True):
    """The result of an episode that has ended."""

    env: int
    total_reward: float
    steps: int
    stage: int = 0  # The stage of the curriculum in which it began.
    # Other numbers that describe it, by name. They must be finite.
    metrics: Annotated[dict[_MetricName, float], msgspec.Meta(max_length=MAX_METRICS)] = {}


class Header(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """Says who sent a message and what is in it.

    Decoding ignores keys that it does not know, so later versions can add some.
    """

    # The writer's id, which is new each time that its process starts, and its label in logs.
    writer: Annotated[int, msgspec.Meta(ge=0, lt=1 << WRITER_BITS)]
    name: Annotated[str, msgspec.Meta(max_length=300)]
    # The message's number, from 1. A heartbeat has 0, and is not stored.
    sequence_number: _Count = msgspec.field(name="sequence")
    steps: _Count  # All the steps that the writer has sent, this message included.
    calls: _Count  # The calls to the environments that this message covers.
    # For each environment, the number of its first row here among all of its rows.
    first_rows: Annotated[tuple[_Count, ...], msgspec.Meta(min_length=1, max_length=MAX_ENVS)]
    layout: msgspec.Raw  # From `encode_layout`. It stays JSON, so that parsing it can be cached.
    episodes: tuple[Episode, ...] = ()
    # Let readers have every row so far, even those in a block that is not full.
    make_available: bool = msgspec.field(default=False, name="cut")
    closed: bool = False  # This is the writer's last message.
    # Though closed, the writer sends heartbeats until it sees that this message is durable.
    asks_again: bool = False
    imported: bool = False  # The rows come from a dataset, so the writer is not an actor.
    stats: dict[str, float] = {}  # The writer's figures for monitoring, in some messages only.


@dataclasses.dataclass(frozen=True)
class Message:
    """A decoded message."""

    header: Header
    layout: Layout
    kinds: np.ndarray  # The `RowKind` of each row, of shape [calls, envs].
    columns: dict[str, np.ndarray]  # By field name, of shape [calls, envs, ...].
    # As float32 of shape [calls, envs], with NaN where the writer gave none. None if it gave none.
    priorities: np.ndarray | None = None
    # The number of its first environment. Only rows from a server's archive have another than 0.
    first_env: int = 0

    @property
    def steps(self) -> int:
        """The number of rows that are environment steps."""
        return int(np.count_nonzero(self.kinds == RowKind.STEP.value))


_header_decoder: Any = msgspec.json.Decoder(Header)


def encode_layout(layout: Layout) -> msgspec.Raw:
    """Encodes a layout for `Header.layout`, which a writer needs to do only once."""
    return msgspec.Raw(msgspec.json.encode(layout))


@functools.lru_cache(maxsize=256)
def decode_layout(text: bytes) -> Layout:
    """Undoes `encode_layout`. Raises `ValueError` or `RecursionError` if it is malformed."""
    layout: Layout = msgspec.json.decode(text, type=Layout)
    layout.check_names()
    layout.check_nest()
    if layout.row_bytes > MAX_MESSAGE_BYTES:
        raise DataError(f"one of its rows is larger than {MAX_MESSAGE_BYTES} bytes")
    return layout


def encode(
    header: Header, pieces: Sequence[bytes | np.ndarray], priorities: np.ndarray | None = None
) -> bytes:
    """Returns the bytes of a message.

    Args:
        header: The message's header.
        pieces: Bytes or contiguous arrays, which are joined as they are to make the body. Joined,
            they must be the kinds of the rows, and then the column of each of the layout's fields
            in order. A column may come whole or in several pieces, such as one for each call.
        priorities: One for each row, of shape [calls, envs], with NaN where a row has none.
            Without them the message has format 1, which every release reads.
    """
    version, body = _body_parts(pieces, priorities)
    return _framed(version, _encode_header(header), body)


def is_worth_packing(header: Header, layout: Layout) -> bool:
    """Returns whether a message has rows, and ones so large that they may shrink."""
    return header.calls > 0 and layout.row_bytes >= compression.LARGE_ROW_BYTES


def encode_packed(
    header: Header,
    pieces: Sequence[bytes | np.ndarray],
    priorities: np.ndarray | None,
    compressor: compression.Compressor,
) -> bytes:
    """Does as `encode` does, but returns a message in format 3 if its body shrinks."""
    version, body = _body_parts(pieces, priorities)
    text = _encode_header(header)
    packed = compressor.compress(*body)
    if packed is None:
        return _framed(version, text, body)
    return _framed(PACKED_VERSION, text, [_INNER_VERSION.pack(version), packed])


def unpack(data: bytes) -> bytes:
    """Returns a message in format 1 or 2, for a server that reads only those."""
    header = decode_header(data)
    version, body = _plain_body(data, header, _layout_of(header))
    _, _, header_length = _PREFIX.unpack_from(data)
    text = data[_PREFIX.size : _PREFIX.size + header_length]
    return _framed(version, text, [body.data])


def announcement(data: bytes) -> bytes:
    """Returns a heartbeat that tells a server what rows a message has, without sending them."""
    header = decode_header(data)
    heartbeat = Header(
        writer=header.writer,
        name=header.name,
        sequence_number=0,
        steps=0,
        calls=0,
        first_rows=header.first_rows,
        layout=header.layout,
        imported=header.imported,
    )
    return encode(heartbeat, [])


def decode_header(data: bytes) -> Header:
    """Decodes only the header of a message. Raises `DataError` if it is malformed or too large."""
    if len(data) > MAX_MESSAGE_BYTES:
        raise DataError(f"it has {len(data)} bytes, and the limit is {MAX_MESSAGE_BYTES}")
    if len(data) < _PREFIX.size or data[: len(_MAGIC)] != _MAGIC:
        raise DataError("it is not a Sluice message")
    _, version, length = _PREFIX.unpack_from(data)
    if version not in (_PLAIN_VERSION, _PRIORITIES_VERSION, PACKED_VERSION):
        raise LaterFormat(
            f"it has format {version} and this release reads up to {PACKED_VERSION}; upgrade Sluice"
        )
    if length > MAX_HEADER_BYTES:
        raise DataError(f"its header has {length} bytes, and the limit is {MAX_HEADER_BYTES}")
    if len(data) < _PREFIX.size + length:
        raise DataError("it ends within its header")
    try:
        return _header_decoder.decode(data[_PREFIX.size : _PREFIX.size + length])
    except (ValueError, RecursionError) as error:
        raise DataError(f"its header is malformed: {error}") from None


def decode(data: bytes, header: Header | None = None) -> Message:
    """Decodes a message. Raises `DataError` if it is malformed, or would unpack to too much.

    Unless it is packed, its arrays are views of `data`. Pass `header` if `decode_header` has
    already been called.
    """
    header = header or decode_header(data)
    layout = _layout_of(header)
    version, body = _plain_body(data, header, layout)
    outer = (header.calls, len(header.first_rows))
    kinds: np.ndarray = np.ndarray(outer, np.uint8, body)
    if kinds.size and kinds.max() > max(RowKind):
        raise LaterFormat(f"it has a row of unknown kind {kinds.max()}; upgrade Sluice")
    offset = kinds.size
    columns: dict[str, np.ndarray] = {}
    for field in layout.fields:
        try:
            columns[field.name] = np.ndarray(outer + field.shape, field.dtype, body, offset)
        except ValueError:
            raise DataError(f"{field.name} has the impossible shape {field.shape}") from None
        offset += columns[field.name].nbytes
    has_priorities = version == _PRIORITIES_VERSION
    priorities = _decode_priorities(body, offset, outer) if has_priorities else None
    return Message(header, layout, kinds, columns, priorities)


def _encode_header(header: Header) -> bytes:
    """Returns the header as JSON, without the episodes' metrics if they make it too large."""
    text = msgspec.json.encode(header)
    if len(text) <= MAX_HEADER_BYTES or not any(episode.metrics for episode in header.episodes):
        return text
    _warn_of_dropped_metrics()
    episodes = tuple(msgspec.structs.replace(episode, metrics={}) for episode in header.episodes)
    return msgspec.json.encode(msgspec.structs.replace(header, episodes=episodes))


@functools.cache  # So that it warns once.
def _warn_of_dropped_metrics() -> None:
    _log.warning(
        "So many episodes ended in one flush that their metrics do not fit a message. Left those "
        "out, which also makes success_rate too low. Lower actors.flush_interval or "
        "actors.envs_per_actor, or list fewer env.info_metrics."
    )


def _body_parts(
    pieces: Sequence[bytes | np.ndarray], priorities: np.ndarray | None
) -> tuple[int, Sequence[bytes | np.ndarray]]:
    """Returns the format, 1 or 2, and the parts of a body that is not packed."""
    if priorities is None:
        return _PLAIN_VERSION, pieces
    return _PRIORITIES_VERSION, [*pieces, np.ascontiguousarray(priorities, _PRIORITY)]


def _framed(version: int, header_text: bytes, body: Sequence[Any]) -> bytes:
    return b"".join([_PREFIX.pack(_MAGIC, version, len(header_text)), header_text, *body])


def _layout_of(header: Header) -> Layout:
    try:
        return decode_layout(bytes(header.layout))
    except (ValueError, RecursionError) as error:
        raise DataError(f"its layout is malformed: {error}") from None


def _plain_body(data: bytes, header: Header, layout: Layout) -> tuple[int, np.ndarray]:
    """Returns the format, 1 or 2, and the bytes of a message's body, unpacked if need be."""
    _, version, header_length = _PREFIX.unpack_from(data)
    body_start = _PREFIX.size + header_length
    body = np.frombuffer(data, np.uint8, offset=body_start)
    if version != PACKED_VERSION:
        expected = body_start + _body_bytes(header, layout, version)
        if len(data) != expected:
            raise DataError(f"it has {len(data)} bytes where its header promises {expected}")
        return version, body
    if len(body) < _INNER_VERSION.size:
        raise DataError("it ends before its packed rows")
    (version,) = _INNER_VERSION.unpack_from(data, body_start)
    if version not in (_PLAIN_VERSION, _PRIORITIES_VERSION):
        raise LaterFormat(f"it unpacks to the unknown format {version}; upgrade Sluice")
    body_bytes = _body_bytes(header, layout, version)
    if body_start + body_bytes > MAX_MESSAGE_BYTES:
        raise DataError(
            f"it would unpack to {body_start + body_bytes} bytes, "
            f"and the limit is {MAX_MESSAGE_BYTES}"
        )
    unpacked = np.empty(body_bytes, np.uint8)
    compression.decompress_into(body[_INNER_VERSION.size :], unpacked)
    return version, unpacked


def _body_bytes(header: Header, layout: Layout, version: int) -> int:
    row_bytes = 1 + layout.row_bytes  # A row's kind takes one byte.
    if version == _PRIORITIES_VERSION:
        row_bytes += _PRIORITY.itemsize
    return header.calls * len(header.first_rows) * row_bytes


def _decode_priorities(body: np.ndarray, offset: int, shape: tuple[int, int]) -> np.ndarray:
    priorities: np.ndarray = np.ndarray(shape, _PRIORITY, body, offset)
    check_given_priorities(priorities)
    return priorities
