"""Encodes the commands that a client gives a buffer, and the server's answers to them.

A command goes to the buffer's inbox, behind the messages of rows that are there already. Reverb has
no way to reply to one client, so the server lists its latest answers in the state that it
publishes, each under the random id of its command.
"""

import secrets
from typing import Annotated, Any

import msgspec

from sluice_client.errors import DataError

from .tuning import Tuning

KEPT_ANSWERS = 128
ID_BITS = 52  # Exact in any program's JSON.

_PREFIX = b"SLCC\x01\x00"  # The magic bytes, and version 1.
_Count = Annotated[int, msgspec.Meta(ge=1, lt=1 << 62)]

CommandId = Annotated[int, msgspec.Meta(ge=0, lt=1 << ID_BITS)]
Answer = int | str  # A result, or why the command was refused.


class Clear(msgspec.Struct, frozen=True, tag="clear"):
    """Removes all of the buffer's rows. It is answered, with 0, once that is on the disk."""

    id: CommandId


class RequestSamples(msgspec.Struct, frozen=True, tag="request_samples"):
    """Asks for permission to sample from a buffer that holds its readers to `samples_per_insert`.

    The answer is 0, or a number of sequences from `least` to `most`.
    """

    id: CommandId
    least: _Count
    most: _Count


class ReportNoSequences(msgspec.Struct, frozen=True, tag="report_no_sequences"):
    """Says that a reader may sample, but that no environment has enough rows for a sequence yet.

    Writers that wait for readers are then given more room. The answer is 0.
    """

    id: CommandId


class ProposeLayout(msgspec.Struct, frozen=True, tag="propose_layout"):
    """Gives the buffer a layout, unless it has one. The answer is 0, or why it cannot hold it.

    Attributes:
        layout: As in a message's header.
    """

    id: CommandId
    layout: msgspec.Raw


class PutBack(msgspec.Struct, frozen=True, tag="put_back"):
    """Returns a block to the place in a queue from which a reader took it.

    The answer is 1 once that is on the disk, or 0 if this server does not know the block, as after
    a restart or a `Clear`.

    Attributes:
        key: The key that the block had.
        chunk: The block, as a serialized Reverb chunk.
        read_rows: How many of its own rows have been used, and are left out.
    """

    id: CommandId
    key: int
    chunk: bytes
    read_rows: Annotated[int, msgspec.Meta(ge=0)]


class Tune(msgspec.Struct, frozen=True, tag="tune"):
    """Has the buffer publish a tuning for its writers, unless it has a newer. The answer is 0."""

    id: CommandId
    tuning: Tuning


Command = Clear | RequestSamples | ReportNoSequences | ProposeLayout | PutBack | Tune
_decoder: Any = msgspec.json.Decoder(Command)


class Answers(msgspec.Struct, frozen=True):
    """A server's answers since it started.

    Attributes:
        count: How many it has given.
        latest: The last `KEPT_ANSWERS` of them, oldest first, by the command's id.
    """

    count: int = 0
    latest: dict[int, Answer] = {}

    def with_answer(self, command_id: int, answer: Answer) -> "Answers":
        """Returns these answers and one more."""
        entries = [*self.latest.items(), (command_id, answer)]
        return Answers(self.count + 1, dict(entries[-KEPT_ANSWERS:]))


def new_id() -> int:
    """Returns a random id for a command."""
    return secrets.randbits(ID_BITS)


def is_command(data: bytes) -> bool:
    """Returns whether an item from an inbox is a command."""
    return data.startswith(_PREFIX)


def encode(command: Command) -> bytes:
    """Returns the bytes of a command."""
    return _PREFIX + msgspec.json.encode(command)


def decode(data: bytes) -> Command:
    """Returns the command in these bytes. Raises `DataError` if it is malformed or unknown."""
    try:
        return _decoder.decode(data[len(_PREFIX) :])
    except (ValueError, RecursionError) as error:
        raise DataError(f"it is a command that this release cannot read: {error}") from None
