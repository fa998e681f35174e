"""Counts the steps and the episodes that the servers report, each once."""

from sluice_core.connection import Connection
from sluice_core.control import ServerState

from . import curve
from .algorithm import Progress


class Tally:
    def __init__(self, progress: Progress) -> None:
        self.sent: dict[int, int] = {}  # The most steps that each writer is known to have sent.
        self._progress = progress
        self._new_steps = 0
        self._totals: dict[str, int] = {}
        self._cohorts: dict[str, tuple[int, int]] = {}  # A server's id, and its last one counted.

    def observe(self, servers: dict[Connection, ServerState]) -> None:
        for connection, state in servers.items():
            shard = state.run_id or connection.address
            last = state.cohorts[-1].number if state.cohorts else -1
            if shard not in self._totals:  # Its journal may be further on than the checkpoint.
                counted = self._progress.shard_steps.setdefault(shard, state.total_steps)
                self._new_steps += max(state.total_steps - counted, 0)
                self._cohorts[shard] = state.server_id, last
            self._totals[shard] = state.total_steps
            for key, writer in state.writers.items():
                known = self.sent.get(key, writer.steps)
                self._new_steps += max(writer.steps - known, 0)
                self.sent[key] = max(writer.steps, known)
            server_id, number = self._cohorts[shard]
            for cohort in state.cohorts:
                if server_id != state.server_id or cohort.number > number:
                    curve.add(self._progress, cohort)
            self._cohorts[shard] = state.server_id, last

    def count_new_steps(self) -> int:
        steps, self._new_steps = self._new_steps, 0
        self._progress.env_steps += steps
        self._progress.shard_steps |= self._totals
        return steps
