"""What the server and the learner publish, in one-item tables that reading does not consume."""

import itertools
import logging
import threading
from collections.abc import Callable
from typing import TypeVar

import msgspec

from sluice_client.errors import ConfigError, DataError
from sluice_client.waiting import Wait, retry, server_wait
from sluice_client.wire import chunks
from sluice_client.wire.episodes import LogHeader
from sluice_client.wire.state import (
    VERSION,
    LearnerState,
    PolicyHeader,
    ServerState,
)
from sluice_client.wire.tables import EPISODE_LOG, LEARNER_STATE, POLICY, SERVER_STATE

from .connection import Connection
from .shards import Shards

_log = logging.getLogger("sluice")


class _Versioned(msgspec.Struct):
    version: int


_T = TypeVar("_T")
_State = TypeVar("_State", ServerState, LearnerState, PolicyHeader, LogHeader)


def _read(
    connection: Connection, table: str, kind: type[_State], timeout_seconds: float = 5.0
) -> tuple[_State | None, list[bytes]]:
    if (chunk := connection.peek(table, timeout_seconds)) is None:
        return None, []
    try:
        text, *attachments = chunks.read_bytes(chunk)
        head: _Versioned = msgspec.json.decode(text, type=_Versioned)
        if head.version != VERSION:
            raise DataError(f"it has version {head.version}, and this release speaks {VERSION}")
        return msgspec.json.decode(text, type=kind), attachments
    except ValueError as error:
        raise ConfigError(
            f"Cannot read {table} at {connection.address}: {error}. "
            "Run the same release of Sluice in every role."
        ) from None


def read_server(connection: Connection) -> ServerState | None:
    """None while the server is restoring its tables."""
    return _read(connection, SERVER_STATE, ServerState)[0]


def read_learner(connection: Connection) -> LearnerState | None:
    return _read(connection, LEARNER_STATE, LearnerState)[0]


def read_policy(connection: Connection) -> tuple[PolicyHeader, bytes] | None:
    header, attachments = _read(connection, POLICY, PolicyHeader, timeout_seconds=120.0)
    return None if header is None else (header, attachments[0])


def read_episode_log(connection: Connection) -> tuple[LogHeader, bytes] | None:
    """The header and the packed events of the server's episode log, or None if it has none."""
    header, attachments = _read(connection, EPISODE_LOG, LogHeader)
    return None if header is None else (header, attachments[0])


def await_server(
    connection: Connection, timeout_seconds: float | None, stop: threading.Event | None = None
) -> ServerState:
    """Blocks until the server is serving. The deadline counts only while it does not answer."""
    return _await(connection.address, lambda: read_server(connection), timeout_seconds, stop)


def await_shards(
    shards: Shards, timeout_seconds: float | None, stop: threading.Event | None = None
) -> dict[Connection, ServerState]:
    """The shards that are serving, once one is. Refuses those that cannot work together."""

    def read() -> dict[Connection, ServerState]:
        return {shard: state for shard, state in shards.each(read_server).items() if state}

    states = _await(shards.address, read, timeout_seconds, stop)
    for (a, first), (b, second) in itertools.combinations(states.items(), 2):
        both = f"{a.address} and {b.address}"
        if first.server_id == second.server_id or (first.run_id or 0) == second.run_id:
            raise ConfigError(f"{both} are one server, or have one replay. Give each shard once.")
        forms = [(s.blocks, s.read_once, s.prioritized) for s in (first, second) if s.blocks]
        if len(forms) == 2 and forms[0] != forms[1]:
            raise ConfigError(f"{both} hold other blocks. Give every shard the same config.")
    return states


def _await(
    address: str,
    read: Callable[[], _T | None],
    timeout_seconds: float | None,
    stop: threading.Event | None,
) -> _T:
    restoring = Wait(f"the server at {address} to restore its replay", stop=stop)
    while not (found := retry(read, server_wait(address, timeout_seconds, stop))):
        restoring.pause()
    return found
