"""Gives a server a command, and waits for the answer in the record that the server publishes."""

from collections.abc import Callable
from typing import Any, Protocol

from sluice_client.errors import ConfigError, Unavailable
from sluice_client.waiting import Wait, retry
from sluice_client.wire import chunks, commands
from sluice_client.wire.commands import KEPT_ANSWERS, Answer, Answers, Command

from . import control
from .connection import Connection
from .insert_stream import InsertStream


class Answering(Protocol):
    """A published record that lists a server's latest answers."""

    @property
    def server_id(self) -> int:
        """A number that is new at each start of the server."""

    @property
    def answers(self) -> Answers | None:
        """None from a server of release 0.1, which takes no commands."""


def ask_buffer(connection: Connection, command: Command, wait: Wait) -> Answer:
    """Gives a command to the connection's buffer, and blocks until it has the answer.

    The command is sent again after a restart or a broken connection, until `wait` raises.
    """
    return retry(lambda: ask_buffer_once(connection, command, wait), wait)


def ask_buffer_once(connection: Connection, command: Command, wait: Wait) -> Answer:
    """Does as `ask_buffer` does, but raises `Unavailable` where that would send it again."""
    request = chunks.bytes_request(connection.buffer_tables.inbox, commands.encode(command))

    def send(stream: InsertStream) -> None:
        stream.send(request)

    return ask_once(connection, command.id, send, control.read_server, wait)


def ask_once(
    connection: Connection,
    command_id: int,
    send: Callable[[InsertStream], Any],
    read_record: Callable[[Connection], Answering | None],
    wait: Wait,
) -> Answer:
    """Sends a command, and blocks until the server's record has the answer.

    Args:
        command_id: The id under which the answer is listed.
        send: Puts the command into a stream. It is not called if the answer is there already.
        read_record: Reads the record, which is None while the server is restoring its replay.
        wait: Ends the waiting, by raising `WaitTimeout` or `Interrupted`.

    Raises:
        Unavailable: The command or its answer may have been lost, so it should be sent again.
        ConfigError: The server is too old to take commands.
    """
    first_record = read_record(connection)
    answers = _answers_in(first_record, connection.address)
    if command_id in answers.latest:
        return answers.latest[command_id]
    assert first_record is not None  # It has answers.
    with connection.open_inserts() as stream:
        send(stream)
        while command_id not in answers.latest:
            stream.wait(timeout_seconds=0)  # It raises if the stream has broken.
            wait.pause()
            earlier_count = answers.count
            record = read_record(connection)
            if record is None or record.server_id != first_record.server_id:
                raise Unavailable(f"The server at {connection.address} has restarted.")
            answers = _answers_in(record, connection.address)
            if command_id not in answers.latest and answers.count - earlier_count > KEPT_ANSWERS:
                raise Unavailable(f"An answer of the server at {connection.address} was missed.")
    return answers.latest[command_id]


def _answers_in(record: Answering | None, address: str) -> Answers:
    if record is None:
        raise Unavailable(f"The server at {address} is restoring its replay.")
    if record.answers is None:
        raise ConfigError(f"The server at {address} is of release 0.1. Upgrade it.")
    return record.answers
