"""What the server and the learner publish, in one-item tables that reading does not consume."""

import itertools
import logging
import threading
from collections.abc import Callable, Iterable
from typing import Literal, TypeVar

import msgspec

from . import chunks
from .blocks import BlockFormat
from .config import first_difference
from .connection import Connection
from .errors import ConfigError, DataError
from .layout import Layout
from .shards import Shards
from .waiting import Wait, retry, server_wait

_log = logging.getLogger("sluice")

VERSION = 1

INBOX = "inbox"
SERVER_STATE = "server_state"
LEARNER_STATE = "learner_state"
POLICY = "policy"
CONTROL_TABLES = (SERVER_STATE, LEARNER_STATE, POLICY)


class WriterState(msgspec.Struct, kw_only=True):
    name: str = ""
    envs: int = 0
    sequence: int = 0  # The last message that the tables hold.
    durable: int = 0  # The last message that the writer may forget.
    steps: int = 0
    uncut: bool = False  # Some of its rows may still be waiting for their block to fill.
    alive: bool = False
    problem: str | None = None  # Why the server dropped a message.
    silent_seconds: float = 0.0
    stats: dict[str, float] = {}


class Cohort(msgspec.Struct, frozen=True, kw_only=True):
    """Episodes that began one after another, and have all ended."""

    number: int
    episodes: int
    mean_return: float
    stage: int  # The earliest stage of the curriculum that one of them was in.


class ServerState(msgspec.Struct, frozen=True, kw_only=True):
    version: int = VERSION
    run_id: str  # Lasts as long as the run folder.
    server_id: int  # New at each start.
    settings: dict[str, str]  # Config values that every role must share.
    blocks: BlockFormat | None  # None until a server without an agent has had a message.
    longest_sequence: int
    read_once: bool
    prioritized: bool
    capacity_steps: int
    table_steps: dict[str, int]  # Only the tables that are fed.
    table_bytes: dict[str, int]
    memory_bytes: int
    total_steps: int
    durable_steps: int
    writers: dict[int, WriterState]
    cohorts: tuple[Cohort, ...]  # The latest.
    stopping: bool

    @property
    def actors(self) -> dict[int, WriterState]:
        """The writers that are alive."""
        return {key: writer for key, writer in self.writers.items() if writer.alive}


def actors_of(servers: Iterable[ServerState]) -> dict[int, WriterState]:
    return {key: actor for server in servers for key, actor in server.actors.items()}


class Grant(msgspec.Struct, frozen=True):
    number: int  # The order in which the actor joined this learner, from which it seeds itself.
    steps: int  # How many the actor may have taken since it started.
    rank: float = 0.0  # Its place among the live actors, from 0 to 1.


class LearnerState(msgspec.Struct, frozen=True, kw_only=True):
    version: int = VERSION
    learner_id: int
    beat: int
    status: Literal["running", "stopped", "done", "failed"]
    start: int  # How many learners ran on the run folder before this one.
    policy_version: int
    grants: dict[int, Grant]
    env_steps: int
    max_steps: int
    updates: int
    stage: int
    mean_return: float | None
    stats: dict[str, float]


class PolicyHeader(msgspec.Struct, frozen=True, kw_only=True):
    version: int = VERSION
    learner_id: int
    policy_version: int


class _Versioned(msgspec.Struct):
    version: int


_T = TypeVar("_T")
_State = TypeVar("_State", ServerState, LearnerState, PolicyHeader)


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


class Agreement:
    """Refuses a server whose environment, agent or rows differ, or that begins another run."""

    def __init__(
        self, address: str, settings: dict[str, str], layout: Layout, *, is_shard: bool = False
    ) -> None:
        """A shard may come back with a new folder, since the run goes on in the others."""
        self._is_shard = is_shard
        self._address = address
        self._settings = settings
        self._layout = layout
        self._first: ServerState | None = None
        self._checked_server_id: int | None = None

    def check(self, state: ServerState) -> None:
        if state.server_id == self._checked_server_id:
            return
        self._first = self._first or state
        if self._is_shard and state.run_id != self._first.run_id:
            _log.warning("The shard at %s has come back without its replay.", self._address)
            self._first = state
        if (difference := self._difference(state, self._first.run_id)) is not None:
            raise ConfigError(
                f"This process does not match the server at {self._address}: {difference}. "
                "Give every role the same config and environment."
            )
        self._checked_server_id = state.server_id

    def _difference(self, state: ServerState, run_id: str) -> str | None:
        if state.run_id != run_id:
            return f"run_id is {run_id} here, but the server now has {state.run_id}"
        if difference := first_difference(self._settings, state.settings, "on the server"):
            return difference
        return None if state.blocks is None else self._layout.difference(state.blocks.layout)
