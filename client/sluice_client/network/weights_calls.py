"""Sends packed weights to a server and fetches them, one attempt at a time.

Each function blocks, and raises `Unavailable` if it should be called again. Its `wait` ends it by
raising `WaitTimeout` or `Interrupted`.
"""

import contextlib
import itertools
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import msgspec

from sluice_client.errors import ConfigError, DataError, SluiceError, Unavailable
from sluice_client.waiting import Wait
from sluice_client.wire import chunks, weights
from sluice_client.wire.tables import WEIGHTS_INBOX, WEIGHTS_SLOTS, WEIGHTS_STATE
from sluice_client.wire.weights import Directory, Label, Piece, Publish, Request

from . import asking, control
from .connection import Connection
from .insert_stream import InsertStream

_T = TypeVar("_T")

_MOST_PIECES_UNDER_WAY = 4  # Reverb would queue a thousand in its memory, beside a full inbox.
_POLL_SECONDS = 0.1


def read_directory(connection: Connection) -> Directory:
    """Returns the server's list of its weights. Raises `ConfigError` if it can hold none."""
    try:
        directory, _ = control.read_record(connection, WEIGHTS_STATE, Directory)
    except ConfigError:
        if WEIGHTS_STATE in connection.tables():
            raise
        raise ConfigError(
            f"The server at {connection.address} cannot hold weights, because it has only plain "
            "tables or is of release 0.1. Use one that `sluice server` starts without a config."
        ) from None
    if directory is None:
        raise Unavailable(f"The server at {connection.address} is starting.")
    return directory


def ask(connection: Connection, request: Request, wait: Wait, piece: bytes = b"") -> int:
    """Makes a request, and returns the answer. Raises `SluiceError` if the server refuses."""

    def send(stream: InsertStream) -> None:
        _send(stream, request, piece, wait)

    answer = asking.ask_once(connection, request.id, send, read_directory, wait)
    if isinstance(answer, str):
        raise SluiceError(f"The server at {connection.address} refused. {answer}")
    return answer


def publish(connection: Connection, request: Publish, pieces: Iterator[bytes], wait: Wait) -> int:
    """Sends a packed nest, and returns the version that the server has saved it as.

    Args:
        request: Goes with the last piece. Its `offset` is the size of all the others.
    """
    if request.offset:
        read_directory(connection)  # If the server is down, nothing is copied in vain.
        _send_leading_pieces(connection, request, pieces, wait)
    version = ask(connection, request, wait, next(pieces))
    if version == weights.SEND_AGAIN:
        raise Unavailable(f"The server at {connection.address} has lost a part of the weights.")
    return version


def fetch(
    connection: Connection,
    name: str,
    slot: int,
    unpack: Callable[[Iterator[bytes], int], _T],
    wait: Wait,
) -> tuple[int, _T] | None:
    """Returns the version and the content of the weights in a slot, or None if it has no such name.

    Args:
        unpack: Makes the content, given the pieces as they arrive and their total size.
    """
    item = connection.stream_item(WEIGHTS_SLOTS[slot], wait.seconds_left)
    with contextlib.closing(item):
        parts = _bytes_in(item, wait)
        label = _parse_label(next(parts, None))
        if label is None or label.name != name:
            return None
        return label.version, unpack(parts, label.packed_bytes)


def _send_leading_pieces(
    connection: Connection, request: Publish, pieces: Iterator[bytes], wait: Wait
) -> None:
    """Sends all but the last piece, and blocks until the inbox has had them."""
    offset = 0
    with connection.open_inserts() as stream:
        for piece in itertools.islice(pieces, request.offset // weights.PIECE_BYTES):
            _send(stream, Piece(request.id, request.publisher, offset), piece, wait)
            offset += len(piece)
            while not stream.wait(_POLL_SECONDS, most_pending=_MOST_PIECES_UNDER_WAY - 1):
                wait.check()
        stream.wait_until_confirmed(wait)


def _send(stream: InsertStream, request: Request, piece: bytes, wait: Wait) -> None:
    # After Ctrl-C the caller may have changed its arrays, even while this piece was being copied.
    wait.check()
    stream.send(chunks.bytes_request(WEIGHTS_INBOX, weights.encode(request, piece)))


def _bytes_in(item: Iterator[Any], wait: Wait) -> Iterator[bytes]:
    for chunk in item:
        wait.check()
        yield chunks.read_bytes(chunk)[0]


def _parse_label(text: bytes | None) -> Label | None:
    try:
        return None if text is None else msgspec.json.decode(text, type=Label)
    except ValueError as error:
        raise DataError(f"their label is malformed ({error})") from None
