"""Encodes the requests about named weights, and the directory that a server publishes of them.

A publisher packs a nest into one string of bytes, which the server does not look into. A protobuf
message is limited to 2 GB, so those bytes travel in pieces, each an item of the weights' inbox.
They come back as one item with a chunk for each piece, from one of a few tables called slots.
Reverb cannot give out an item by its name, so the `Directory` says which slot has which weights.
"""

from typing import Annotated, Any

import msgspec

from sluice_client.errors import DataError

from .commands import Answers, CommandId
from .state import VERSION
from .tables import NAME

PIECE_BYTES = 1 << 20
MOST_ARRAY_BYTES = 2 << 30  # Of all the arrays of one nest.
MOST_HEADER_BYTES = 16 << 20  # Of its keys, dtypes and shapes.
MOST_PACKED_BYTES = MOST_ARRAY_BYTES + MOST_HEADER_BYTES

SEND_AGAIN = 0  # The answer to a `Publish` whose earlier pieces the server does not have.

_PREFIX = b"SLCW\x01\x00"  # The magic bytes, and version 1.
_Name = Annotated[str, msgspec.Meta(pattern=rf"\A{NAME.pattern}\Z")]
_Number = Annotated[int, msgspec.Meta(ge=1, lt=1 << 62)]
_Offset = Annotated[int, msgspec.Meta(ge=0, le=MOST_PACKED_BYTES)]


class Piece(msgspec.Struct, frozen=True, tag="piece"):
    """Carries part of a packed nest. It gets no answer.

    Attributes:
        id: That of the `Publish` that will follow it.
        publisher: The id of its sender, who sends one nest at a time.
        offset: How many bytes of the nest came before these.
    """

    id: CommandId
    publisher: CommandId
    offset: _Offset


class Publish(Piece, frozen=True, tag="publish"):
    """Carries the last part of a packed nest, and makes the nest the latest weights of a name.

    The answer, which comes once they are saved, is their version, `SEND_AGAIN` or a refusal.

    Attributes:
        sequence: Counts the publisher's nests, so that one that is sent again can be recognized.
        least_version: One more than the highest version that the publisher has seen.
    """

    name: _Name
    sequence: _Number
    least_version: _Number


class Load(msgspec.Struct, frozen=True, tag="load"):
    """Asks the server to put a name's weights into a slot. The answer is 0 or a refusal."""

    id: CommandId
    name: _Name


class Remind(msgspec.Struct, frozen=True, tag="remind"):
    """Tells a server of a version that it has lost, so that its next is higher. The answer is 0."""

    id: CommandId
    name: _Name
    version: _Number


Request = Piece | Publish | Load | Remind
_decoder: Any = msgspec.json.Decoder(Request)


class Entry(msgspec.Struct, frozen=True, array_like=True):
    """The latest weights of one name."""

    version: int
    slot: int | None  # An index into `WEIGHTS_SLOTS`, or None if they are only in their file.


class Directory(msgspec.Struct, frozen=True, kw_only=True):
    """What a server publishes about its weights. It is all that a poll reads."""

    version: int = VERSION
    server_id: int  # It is new at each start.
    entries: dict[str, Entry]  # By name.
    refusals: dict[str, str]  # Why a name whose file the server cannot read is out of use.
    answers: Answers


class Label(msgspec.Struct, frozen=True):
    """The first chunk of a slot's item. The slot may have changed since the directory was read."""

    name: str
    version: int
    packed_bytes: int


def encode(request: Request, piece: bytes = b"") -> bytes:
    """Returns the bytes of a request, with the piece of a nest that it carries."""
    return b"".join([_PREFIX, msgspec.json.encode(request), b"\n", piece])


def decode(data: bytes) -> tuple[Request, memoryview]:
    """Returns a request and its piece. Raises `DataError` if it is malformed or unknown."""
    line_end = data.find(b"\n")
    if not data.startswith(_PREFIX) or line_end < 0:
        raise DataError("it is not a request about weights that this release can read")
    try:
        request = _decoder.decode(data[len(_PREFIX) : line_end])
    except (ValueError, RecursionError) as error:
        raise DataError(f"it is a request that this release cannot read: {error}") from None
    return request, memoryview(data)[line_end + 1 :]
