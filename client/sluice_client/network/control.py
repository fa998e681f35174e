"""Reads the records that the server and the learner publish, at once or by waiting for them.

Each record is the one item of a control table, which reading does not consume. A `read_` function
makes one call, and raises `Unavailable` if the server does not answer. Every function raises
`ConfigError` for a record that this release cannot read.
"""

import threading
from collections.abc import Callable
from typing import TypeVar

import msgspec

from sluice_client.errors import ConfigError, DataError
from sluice_client.waiting import Wait, retry, server_wait
from sluice_client.wire import chunks
from sluice_client.wire.episodes import LogHeader
from sluice_client.wire.state import VERSION, LearnerState, PolicyHeader, ServerState
from sluice_client.wire.tables import LEARNER_STATE, POLICY, TRAINING_TABLE, buffers_among

from .compatibility import check_shards
from .connection import Connection
from .shards import Shards

_RECORD_TIMEOUT_SECONDS = 5.0
_POLICY_TIMEOUT_SECONDS = 120.0  # A policy's weights can be large.

_T = TypeVar("_T")
_Record = TypeVar("_Record", bound=msgspec.Struct)


class _Versioned(msgspec.Struct):
    """The one key that a record of any release has."""

    version: int


def read_server(connection: Connection) -> ServerState | None:
    """Returns the state of the connection's buffer, or None while the server is restoring it.

    If the server has no such buffer, the `ConfigError` lists those that it has.
    """
    try:
        state, _ = read_record(connection, connection.buffer_tables.state, ServerState)
    except ConfigError:
        _check_has_buffer(connection)
        raise
    return state


def read_learner(connection: Connection) -> LearnerState | None:
    """Returns the learner's latest state, or None if no learner has published one here."""
    state, _ = read_record(connection, LEARNER_STATE, LearnerState)
    return state


def read_policy(connection: Connection) -> tuple[PolicyHeader, bytes] | None:
    """Returns the header and the bytes of the latest policy, or None if there is none yet."""
    header, attachments = read_record(connection, POLICY, PolicyHeader, _POLICY_TIMEOUT_SECONDS)
    return None if header is None else (header, attachments[0])


def read_episode_log(connection: Connection) -> tuple[LogHeader, bytes] | None:
    """Returns the header and packed events of the server's episode log, or None if it has none."""
    header, attachments = read_record(connection, connection.buffer_tables.episode_log, LogHeader)
    return None if header is None else (header, attachments[0])


def await_server(
    connection: Connection, timeout_seconds: float | None, stop: threading.Event | None = None
) -> ServerState:
    """Blocks until the server is serving, and returns its state.

    Raises `WaitTimeout` if it does not answer for `timeout_seconds`, and `Interrupted` if `stop` is
    set. A server that answers may take any time to restore its tables.
    """
    return _poll(connection.address, lambda: read_server(connection), timeout_seconds, stop)


def await_shards(
    shards: Shards, timeout_seconds: float | None, stop: threading.Event | None = None
) -> dict[Connection, ServerState]:
    """Blocks until some shard is serving, and returns the state of each one that is.

    Raises as `await_server` does, and `ConfigError` if those shards cannot work together.
    """

    def read_serving() -> dict[Connection, ServerState]:
        answers = shards.each(read_server)
        return {shard: state for shard, state in answers.items() if state is not None}

    states = _poll(shards.address, read_serving, timeout_seconds, stop)
    check_shards({shard.address: state for shard, state in states.items()})
    return states


def read_record(
    connection: Connection,
    table: str,
    record_type: type[_Record],
    timeout_seconds: float = _RECORD_TIMEOUT_SECONDS,
) -> tuple[_Record | None, list[bytes]]:
    """Returns a table's record, if it has one, and the byte strings that are published with it."""
    chunk = connection.peek(table, timeout_seconds)
    if chunk is None:
        return None, []
    try:
        text, *attachments = chunks.read_bytes(chunk)
        versioned: _Versioned = msgspec.json.decode(text, type=_Versioned)
        version = versioned.version
        if version != VERSION:
            raise DataError(f"it has version {version}, and this release speaks {VERSION}")
        return msgspec.json.decode(text, type=record_type), attachments
    except ValueError as error:
        raise ConfigError(
            f"Cannot read {table} at {connection.address}: {error}. "
            "Run the same release of Sluice in every role."
        ) from None


def _check_has_buffer(connection: Connection) -> None:
    wanted = connection.buffer_tables.blocks
    buffers = buffers_among(connection.tables())
    if wanted in buffers or (wanted == TRAINING_TABLE and not buffers):
        return
    raise ConfigError(
        f"The server at {connection.address} has no buffer {wanted!r}. It has "
        f"{', '.join(buffers) or 'only plain tables'}. To add one, start it with "
        "--set replay.buffers.NAME={}."
    ) from None


def _poll(
    address: str,
    read: Callable[[], _T | None],
    timeout_seconds: float | None,
    stop: threading.Event | None,
) -> _T:
    """Repeats `read` until it finds something. Each answer from the server resets the time-out."""
    restoring = Wait(f"the server at {address} to restore its replay", stop=stop)
    while not (found := retry(read, server_wait(address, timeout_seconds, stop))):
        restoring.pause()
    return found
