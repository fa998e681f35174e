"""The records that the server and the learner publish, as JSON in one-item tables."""

from collections.abc import Iterable
from typing import Any, Literal

import msgspec

from .blocks import BlockFormat

VERSION = 1


class WriterState(msgspec.Struct, kw_only=True):
    name: str = ""
    envs: int = 0
    sequence: int = 0  # The last message that the tables hold.
    durable: int = 0  # The last message that the writer may forget.
    steps: int = 0
    # Some of its rows may still be waiting for their block to fill.
    has_open_blocks: bool = msgspec.field(default=False, name="uncut")
    alive: bool = False
    problem: str | None = None  # Why the server dropped a message.
    silent_seconds: float = 0.0
    stats: dict[str, float] = {}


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
    episode_events: int = 0  # How many its episode log has had since it started.
    cohorts: tuple[Any, ...] = ()  # Always empty. Clients of release 0.1 need the key.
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
