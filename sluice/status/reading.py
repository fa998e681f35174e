"""Reads what a run's servers say at one moment of their tables, the actors and the learner."""

import dataclasses
import time
from typing import Any, NamedTuple

from sluice_client.network import control
from sluice_client.network.connection import Connection
from sluice_client.network.shards import Shards
from sluice_client.wire.state import LearnerState, ServerState, WriterState, live_writers_of
from sluice_client.wire.tables import SERVER_STATE


@dataclasses.dataclass(frozen=True)
class Reading:
    """The state of a run at one moment. A run has one server, or several that are its shards.

    Attributes:
        time: When it was taken, by `time.monotonic`.
        addresses: Those of all the shards, whether or not they answered.
        tables: Reverb's information on each table, by address and name, for shards that answered.
        servers: The state of each shard that has block tables and has restored them, by address.
        learner: The newest state that a learner has published, if one has.
    """

    time: float
    addresses: list[str]
    tables: dict[str, dict[str, Any]]
    servers: dict[str, ServerState]
    learner: LearnerState | None

    @property
    def actors(self) -> dict[int, WriterState]:
        """The live writers of all the shards, by their ids."""
        return live_writers_of(self.servers.values())

    def total(self, name: str) -> int | None:
        """The sum over the shards of a field of `ServerState`, or None if none has a state."""
        if not self.servers:
            return None
        return sum(getattr(server, name) for server in self.servers.values())


class _Answer(NamedTuple):
    tables: dict[str, Any]
    server: ServerState | None = None
    learner: LearnerState | None = None


def take_reading(shards: Shards) -> Reading:
    """Asks every shard, and blocks for the answers. Raises `Unavailable` if none answers."""
    answers = {shard.address: answer for shard, answer in shards.each(_ask).items()}
    learners = [answer.learner for answer in answers.values() if answer.learner is not None]
    newest_learner = max(learners, key=_recency) if learners else None
    return Reading(
        time=time.monotonic(),
        addresses=[shard.address for shard in shards.connections],
        tables={address: answer.tables for address, answer in answers.items()},
        servers={address: answer.server for address, answer in answers.items() if answer.server},
        learner=newest_learner,
    )


def _ask(shard: Connection) -> _Answer:
    tables = shard.tables()
    if SERVER_STATE not in tables:  # It has only plain Reverb tables.
        return _Answer(tables)
    return _Answer(tables, control.read_server(shard), control.read_learner(shard))


def _recency(learner: LearnerState) -> tuple[int, int]:
    """Orders states by the learner that published them, and then by when it did."""
    return (learner.start, learner.beat)
