"""Reads what a run's servers say at one moment of their tables, the actors and the learner."""

import dataclasses
import functools
import time
from typing import Any, NamedTuple

from sluice_client.network import control
from sluice_client.network.connection import Connection
from sluice_client.network.shards import Shards
from sluice_client.wire.state import LearnerState, ServerState, WriterState, live_writers_of
from sluice_client.wire.tables import (
    SERVER_STATE,
    TRAINING_TABLE,
    WEIGHTS_STATE,
    buffers_among,
    tables_of,
)
from sluice_client.wire.weights import Directory


@dataclasses.dataclass(frozen=True)
class Reading:
    """The state of a run at one moment. A run has one server, or several that are its shards.

    Attributes:
        time: When it was taken, by `time.monotonic`.
        addresses: Those of all the shards, whether or not they answered.
        tables: Reverb's information on each table, by address and name, for shards that answered.
        servers: The state of `training_table` on each shard that has restored it, by address.
        learner: The newest state that a learner has published, if one has.
        named_buffers: Like `servers`, for each of the other buffers, by its name.
        weights: The latest version of each name of weights.
    """

    time: float
    addresses: list[str]
    tables: dict[str, dict[str, Any]]
    servers: dict[str, ServerState]
    learner: LearnerState | None
    named_buffers: dict[str, dict[str, ServerState]] = dataclasses.field(default_factory=dict)
    weights: dict[str, int] = dataclasses.field(default_factory=dict)

    @functools.cached_property
    def buffers(self) -> dict[str, dict[str, ServerState]]:
        """The states of every buffer that some shard serves, by name and then by address."""
        return ({TRAINING_TABLE: self.servers} if self.servers else {}) | self.named_buffers

    @property
    def states(self) -> list[ServerState]:
        """The state of every buffer on every shard."""
        return [state for shards in self.buffers.values() for state in shards.values()]

    @property
    def memory_bytes(self) -> int | None:
        """The resident memory of all the shards, or None if none has a state."""
        by_address = {
            address: state.memory_bytes
            for shards in self.buffers.values()
            for address, state in shards.items()
        }
        return sum(by_address.values()) if by_address else None

    def writers_of(self, buffer: str) -> dict[int, WriterState]:
        """The live writers of one buffer on all the shards, by their ids."""
        return live_writers_of(self.buffers.get(buffer, {}).values())

    def total(self, name: str) -> int | None:
        """The sum of a field of `ServerState` over all `states`, or None if there are none."""
        if not self.buffers:
            return None
        return sum(getattr(state, name) for state in self.states)


class _Answer(NamedTuple):
    tables: dict[str, Any]
    buffers: dict[str, ServerState]  # Those that have been restored, by name.
    learner: LearnerState | None
    weights: dict[str, int]


def take_reading(shards: Shards) -> Reading:
    """Asks every shard, and blocks for the answers. Raises `Unavailable` if none answers."""
    answers = {shard.address: answer for shard, answer in shards.each(_ask).items()}
    learners = [answer.learner for answer in answers.values() if answer.learner is not None]
    newest_learner = max(learners, key=_recency) if learners else None
    buffers: dict[str, dict[str, ServerState]] = {}
    weights: dict[str, int] = {}
    for address, answer in answers.items():
        weights = answer.weights | weights  # Clients use those of the first shard.
        for name, state in answer.buffers.items():
            buffers.setdefault(name, {})[address] = state
    servers = buffers.pop(TRAINING_TABLE, {})
    return Reading(
        time=time.monotonic(),
        addresses=[shard.address for shard in shards.connections],
        tables={address: answer.tables for address, answer in answers.items()},
        servers=servers,
        learner=newest_learner,
        named_buffers=buffers,
        weights=weights,
    )


def _ask(shard: Connection) -> _Answer:
    tables = shard.tables()
    buffers = {}
    for name in buffers_among(tables):
        state, _ = control.read_record(shard, tables_of(name).state, ServerState)
        if state is not None:
            buffers[name] = state
    learner = control.read_learner(shard) if SERVER_STATE in tables else None
    weights = {}
    if WEIGHTS_STATE in tables:
        directory, _ = control.read_record(shard, WEIGHTS_STATE, Directory)
        entries = {} if directory is None else directory.entries
        weights = {name: entry.version for name, entry in entries.items()}
    return _Answer(tables, buffers, learner, weights)


def _recency(learner: LearnerState) -> tuple[int, int]:
    """Orders states by the learner that published them, and then by when it did."""
    return (learner.start, learner.beat)
