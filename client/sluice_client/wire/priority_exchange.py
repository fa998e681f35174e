"""Encodes what the readers of a prioritized buffer and its server tell each other.

Reverb draws blocks (runs of rows, which are time steps of one environment), and cannot change what
a block holds. So the server keeps each step's priority apart. A reader sends it new priorities, and
asks for those of the blocks that it has drawn. Reverb cannot reply to one client, so the server
publishes its latest replies together, each of which starts with the id of its question.
"""

import struct
from typing import NamedTuple

import numpy as np

from sluice_client.errors import DataError

from . import priorities

_PREFIX = b"SLCQ\x01\x00"  # The magic bytes, and version 1.
_REQUEST_HEAD = struct.Struct("<6sQQIII")  # Then two ids, the updates, the blocks and their rows.
_REPLY_HEAD = struct.Struct("<QII4d")  # The question's id, the blocks, their rows and the totals.
_QUESTION_ID = struct.Struct("<Q")

UNKNOWN_BLOCK = 0  # The `first_keys` of a block that has been evicted.


class Updates(NamedTuple):
    """New priorities for steps, in the order in which they were given."""

    keys: np.ndarray  # int64
    priorities: np.ndarray  # float32


class Question(NamedTuple):
    """Asks for the totals of a buffer, and for the priorities of the rows of some blocks.

    Attributes:
        reader: Random, and the same in all the questions of one reader.
        id: Random, and never 0.
        first_arrivals: For each block, the arrival number of its first own row. Unlike its key,
            this stays when a partial block is replaced by a fuller one.
        block_keys: For each block, the key of the item that was drawn.
        is_start: As [blocks, rows], the rows at which this reader's sequences start.
    """

    reader: int
    id: int
    first_arrivals: np.ndarray
    block_keys: np.ndarray
    is_start: np.ndarray


class Totals(NamedTuple):
    """Sums over the steps that sequences start at, of their priorities raised to `exponent`."""

    exponent: float
    steps: float
    sum: float
    sum_of_squares: float


class Reply(NamedTuple):
    """The answer to a `Question`.

    Attributes:
        first_keys: For each block, the key of its first row, or `UNKNOWN_BLOCK`. The keys of its
            other rows count up from that.
        priorities: As [blocks, rows], not raised to the exponent.
    """

    totals: Totals
    first_keys: np.ndarray
    priorities: np.ndarray


NO_UPDATES = Updates(np.zeros(0, np.int64), np.zeros(0, np.float32))
NO_QUESTION = Question(0, 0, np.zeros(0, np.int64), np.zeros(0, np.uint64), np.zeros((0, 0), bool))


def encode_request(updates: Updates, question: Question) -> bytes:
    """Returns a request to make these updates, and then to answer the question, if it has an id."""
    sizes = (len(updates.keys), *question.is_start.shape)
    parts = [
        _REQUEST_HEAD.pack(_PREFIX, question.reader, question.id, *sizes),
        np.asarray(updates.keys, "<i8").tobytes(),
        np.asarray(question.first_arrivals, "<i8").tobytes(),
        np.asarray(question.block_keys, "<u8").tobytes(),
        np.asarray(updates.priorities, "<f4").tobytes(),
        question.is_start.tobytes(),
    ]
    return b"".join(parts)


def decode_request(data: bytes) -> tuple[Updates, Question]:
    """Undoes `encode_request`. Raises `DataError` if any part is bad."""
    if len(data) < _REQUEST_HEAD.size or not data.startswith(_PREFIX):
        raise DataError("it is not a request about priorities that this release can read")
    _, reader, question_id, count, blocks, rows = _REQUEST_HEAD.unpack_from(data)
    if count > priorities.MOST_ENTRIES:
        raise DataError(f"it updates {count} steps, and the limit is {priorities.MOST_ENTRIES}")
    columns = [("<i8", count), ("<i8", blocks), ("<u8", blocks), ("<f4", count)]
    keys, first_arrivals, block_keys, values, is_start = _arrays(
        data, _REQUEST_HEAD.size, [*columns, ("u1", blocks * rows)]
    )
    priorities.check(values)
    is_start = is_start.reshape(blocks, rows) != 0
    question = Question(reader, question_id, first_arrivals, block_keys, is_start)
    return Updates(keys, values), question


def encode_reply(question_id: int, reply: Reply) -> bytes:
    """Returns the bytes of the reply to the question with this id."""
    parts = [
        _REPLY_HEAD.pack(question_id, *reply.priorities.shape, *reply.totals),
        np.asarray(reply.first_keys, "<i8").tobytes(),
        np.asarray(reply.priorities, "<f4").tobytes(),
    ]
    return b"".join(parts)


def find_reply(question_id: int, published: list[bytes]) -> Reply | None:
    """Decodes the reply to the question with this id, if it is among those that are published."""
    wanted = _QUESTION_ID.pack(question_id)
    for data in published:
        if data.startswith(wanted):
            _, blocks, rows, *totals = _REPLY_HEAD.unpack_from(data)
            columns = [("<i8", blocks), ("<f4", blocks * rows)]
            first_keys, values = _arrays(data, _REPLY_HEAD.size, columns)
            return Reply(Totals(*totals), first_keys, values.reshape(blocks, rows))
    return None


def _arrays(data: bytes, offset: int, columns: list[tuple[str, int]]) -> list[np.ndarray]:
    """Splits the bytes after `offset` into arrays with these dtypes and lengths."""
    expected = offset + sum(np.dtype(dtype).itemsize * length for dtype, length in columns)
    if len(data) != expected:
        raise DataError(f"it has {len(data)} bytes where its head promises {expected}")
    arrays = []
    for dtype, length in columns:
        array = np.frombuffer(data, dtype, length, offset)
        arrays.append(array)
        offset += array.nbytes
    return arrays
