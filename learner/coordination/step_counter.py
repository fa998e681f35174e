"""Counts the steps that the servers report, each once."""

from sluice_client.network.connection import Connection
from sluice_client.wire.state import ServerState

from ..progress.counters import Progress


class StepCounter:
    def __init__(self, progress: Progress) -> None:
        self.sent: dict[int, int] = {}  # The most steps that each writer is known to have sent.
        self._progress = progress
        self._new_steps = 0
        self._totals: dict[str, int] = {}

    def observe(self, servers: dict[Connection, ServerState]) -> None:
        for connection, state in servers.items():
            shard = state.run_id or connection.address
            if shard not in self._totals:  # Its journal may be further on than the checkpoint.
                counted = self._progress.shard_steps.setdefault(shard, state.total_steps)
                self._new_steps += max(state.total_steps - counted, 0)
            self._totals[shard] = state.total_steps
            for key, writer in state.writers.items():
                known = self.sent.get(key, writer.steps)
                self._new_steps += max(writer.steps - known, 0)
                self.sent[key] = max(writer.steps, known)

    def count_new_steps(self) -> int:
        steps, self._new_steps = self._new_steps, 0
        self._progress.env_steps += steps
        self._progress.shard_steps |= self._totals
        return steps
