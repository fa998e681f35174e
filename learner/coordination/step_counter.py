"""Counts the environment steps that the servers report, each of them once."""

from sluice_client.wire.state import ServerState

from ..progress.counters import Progress


class StepCounter:
    """Turns successive server states into the number of steps that are new to the run.

    It goes by each writer's own count, of which it keeps the highest. A server that crashes may
    lose steps that the writer then sends again, and those must not count twice.

    Attributes:
        delivered: For each writer, the most steps that a server has reported of it.
    """

    def __init__(self, progress: Progress) -> None:
        self.delivered: dict[int, int] = {}
        self._progress = progress
        self._new_steps = 0
        # Each server's latest total. The key is its `run_id`, which a restart on another address
        # does not change, or its address if it has none.
        self._shard_steps: dict[str, int] = {}

    def observe(self, address: str, state: ServerState) -> None:
        """Takes note of the latest state of the server at `address`."""
        shard = state.run_id or address
        if shard not in self._shard_steps:
            # Its journal may be further on than the checkpoint. If the checkpoint does not know
            # the server at all, the steps that it holds are another run's.
            counted = self._progress.shard_steps.setdefault(shard, state.total_steps)
            self._new_steps += max(state.total_steps - counted, 0)
        self._shard_steps[shard] = state.total_steps
        for writer_id, writer in state.writers.items():
            known = self.delivered.get(writer_id, writer.steps)
            self._new_steps += max(writer.steps - known, 0)
            self.delivered[writer_id] = max(writer.steps, known)

    def count_new_steps(self) -> int:
        """Adds the steps observed since the last call to the run's, and returns their number."""
        new_steps = self._new_steps
        self._new_steps = 0
        self._progress.env_steps += new_steps
        self._progress.shard_steps |= self._shard_steps
        return new_steps
