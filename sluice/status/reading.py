"""What the servers say of a run at one moment."""

import dataclasses
import time
from typing import Any

from sluice_client.network import control
from sluice_client.network.connection import Connection
from sluice_client.network.shards import Shards
from sluice_client.wire.state import LearnerState, ServerState, WriterState, actors_of
from sluice_client.wire.tables import (
    SERVER_STATE,
)


@dataclasses.dataclass(frozen=True)
class Reading:
    time: float
    addresses: list[str]
    tables: dict[str, dict[str, Any]]  # By address, for each shard that answered.
    servers: dict[str, ServerState]  # For each that has block tables and has restored them.
    learner: LearnerState | None

    @property
    def actors(self) -> dict[int, WriterState]:
        return actors_of(self.servers.values())

    def total(self, name: str) -> int | None:
        return sum(getattr(s, name) for s in self.servers.values()) if self.servers else None


def take_reading(shards: Shards) -> Reading:
    def read_one(shard: Connection) -> tuple[dict[str, Any], Any, Any]:
        tables = shard.tables()
        if SERVER_STATE not in tables:
            return tables, None, None
        return tables, control.read_server(shard), control.read_learner(shard)

    found = {shard.address: parts for shard, parts in shards.each(read_one).items()}
    return Reading(
        time.monotonic(),
        [shard.address for shard in shards.connections],
        {address: tables for address, (tables, _, _) in found.items()},
        {address: server for address, (_, server, _) in found.items() if server},
        max((learner for *_, learner in found.values()), key=_newness, default=None),
    )


def _newness(learner: LearnerState | None) -> tuple[int, int]:
    return (-1, 0) if learner is None else (learner.start, learner.beat)
