"""Keeps a reader from sampling a buffer that does not yet hold its warm-up."""

from sluice_client.network import control

from .block_samplers import BlockSampler
from .sample_pool import FetchedBlocks
from .watched_table import WatchedTable


class AfterWarmUp:
    """A `BlockSampler` that finds the table empty while its shards hold too few steps in all.

    It asks before every fetch, since a buffer may be cleared, or may restart without its replay.
    """

    def __init__(self, sampler: BlockSampler, table: WatchedTable) -> None:
        self.read_once = sampler.read_once
        self._sampler = sampler
        self._table = table

    def fetch(self) -> FetchedBlocks | None:
        """Returns what the other sampler fetches, or None if the warm-up is not over."""
        answers = self._table.shards.each(control.read_server)
        states = [state for state in answers.values() if state is not None]
        steps = sum(state.table_steps[self._table.name] for state in states)
        if any(steps < state.flow.warmup_steps for state in states):
            return None
        return self._sampler.fetch()
