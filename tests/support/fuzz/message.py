"""The target for messages.

An input is a byte of `Repair` flags, the format's number in a byte, the header, a newline, and the
body. With no flag set, all that follows the first byte is the message as it is.
"""

import contextlib
import enum
import struct

import cramjam
import msgspec
import numpy as np

from sluice_client.errors import DataError
from sluice_client.wire import message, nest
from sluice_client.wire.compression import Compressor
from sluice_client.wire.layout import Field, Layout, RowKind
from sluice_client.wire.nest import Node

_PREFIX = struct.Struct("<4sHI")
_MOST_FITTED_BYTES = 1 << 16

_NEST = Node("dict", (Node(), Node("record", (Node(), Node("none")), ("x", "y"), "R")), ("a", 7))
LAYOUTS = (
    Layout("gymnasium", (Field(("reward",), "float32"), Field(("observation",), "uint8", (8, 8)))),
    Layout("trajectory", (Field(("a", 0), "int64", (2,)), Field(("empty",), "bool", (0, 3)))),
    Layout.of_nest(_NEST, [Field(("a",), "float16", (3,)), Field((7, "x"), "uint16")]),
)


class Repair(enum.IntFlag):
    PREFIX = 1  # Put the magic bytes, the format and the header's length in front.
    BODY_SIZE = 2  # Cut or pad the body to the size that the header promises.
    PACK = 4  # Compress the body, and make the message one of format 3.


def examples():
    """Messages of each layout in formats 1 and 2."""
    for layout in LAYOUTS:
        header = message.Header(
            writer=5,
            name="w",
            sequence_number=1,
            steps=4,
            calls=3,
            first_rows=(0, 9),
            layout=message.encode_layout(layout),
            episodes=(message.Episode(env=1, total_reward=0.5, steps=9, stage=1),),
            closed=True,
            stats={"rate": 1.5},
        )
        pieces = [bytes([1, 1, 0, 0, 0, 0]), bytes(6 * layout.row_bytes)]
        yield message.encode(header, pieces)
        yield message.encode(header, pieces, np.float32([[1, np.nan]] * 3))


def _parts(data):
    decoded = message.decode(data)
    return decoded.header, [decoded.kinds, *decoded.columns.values()], decoded.priorities


def repacked(plain):
    """A message as a writer would send it, if it tried to compress every one."""
    return message.encode_packed(*_parts(plain), Compressor())


def seeds():
    inputs = []
    for plain in examples():
        packed = repacked(plain)
        inputs += [b"\0" + plain, b"\0" + packed, _as_input(packed, Repair.PREFIX)]
        inputs.append(_as_input(plain, Repair.PREFIX | Repair.BODY_SIZE))
        inputs.append(_as_input(plain, Repair.PREFIX | Repair.BODY_SIZE | Repair.PACK))
    return inputs


def check(data, folder):
    check_message(_repaired(data))


def check_message(data):
    """Raises unless these bytes are refused with a `DataError`, or are a whole message."""
    try:
        decoded = message.decode(data)
    except DataError as error:
        assert str(error)
        with contextlib.suppress(DataError):
            message.unpack(data)
        return
    assert_sound(decoded)
    plain = message.unpack(data)
    assert len(plain) <= message.MAX_MESSAGE_BYTES
    if len(plain) <= _MOST_FITTED_BYTES:
        again = repacked(plain)
        assert message.unpack(again) == message.encode(*_parts(plain))
    assert message.decode(message.announcement(data)).layout == decoded.layout


def assert_sound(decoded):
    """Checks that a `Message` has the arrays that its header and its layout promise."""
    outer = (decoded.header.calls, len(decoded.header.first_rows))
    assert decoded.kinds.shape == outer
    assert decoded.kinds.max(initial=0) <= max(RowKind)
    assert len(decoded.columns) == len(decoded.layout.fields)
    for field in decoded.layout.fields:
        column = decoded.columns[field.name]
        assert (column.dtype, column.shape) == (field.dtype, outer + field.shape)
    if decoded.priorities is not None:
        assert decoded.priorities.shape == outer
        assert not (decoded.priorities < 0).any()
        assert not np.isinf(decoded.priorities).any()
    if decoded.layout.alignment == "nest":
        nest.builder(decoded.layout.nest)(decoded.layout.fields)


def _as_input(data, repairs):
    _, version, header_length = _PREFIX.unpack_from(data)
    body_start = _PREFIX.size + header_length
    return bytes([repairs, version]) + data[_PREFIX.size : body_start] + b"\n" + data[body_start:]


def _repaired(data):
    if len(data) < 2 or not data[0] & Repair.PREFIX:
        return data[1:]
    repairs, version = data[:2]
    text, _, body = data[2:].partition(b"\n")
    if repairs & Repair.BODY_SIZE:
        size = min(_promised_bytes(text, version), _MOST_FITTED_BYTES)
        body = body[:size].ljust(size, b"\0")
    if repairs & Repair.PACK:
        body = bytes([version, 0]) + bytes(cramjam.zstd.compress(body, level=1))
        version = message.PACKED_VERSION
    return _PREFIX.pack(b"SLCM", version, len(text)) + text + body


def _promised_bytes(text, version):
    try:
        header = msgspec.json.decode(text, type=message.Header)
        layout = msgspec.json.decode(header.layout, type=Layout)
    except (ValueError, RecursionError):
        return 0
    priority_bytes = 4 if version == 2 else 0
    return header.calls * len(header.first_rows) * (1 + layout.row_bytes + priority_bytes)
