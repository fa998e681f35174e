"""Keeps a queue's reader from getting a row twice, when the server restarts after a crash.

A server saves how far its queue has been read about once a second, and so gives out again the rows
that were read after that. A row is one time step of one environment, and a block is a run of rows.
"""

import collections

from sluice_client.wire.blocks import CONTEXT, INDEX, PADDING, SOURCE

from .block_samplers import BlockSampler, FetchedBlocks
from .decoding import Columns

_REMEMBERED_SOURCES = 1 << 17
_REMEMBERED_RUNS = 1024  # Of each source. A run ends where another reader took a block.


class WithoutRepeats:
    """A `BlockSampler` that marks the rows which it has fetched before as context.

    A block does not own its context rows, so no window ends at one.

    Args:
        sampler: Takes blocks from a table that is read once.
        block_rows: The rows in a block, with its context and padding.
    """

    def __init__(self, sampler: BlockSampler, block_rows: int) -> None:
        self._sampler = sampler
        self._block_rows = block_rows
        # The numbers of the fetched rows by source, the one that was seen longest ago first.
        self._fetched: collections.OrderedDict[int, _Runs] = collections.OrderedDict()

    def fetch(self) -> FetchedBlocks | None:
        """Returns what the other sampler fetches, with its repeated rows marked."""
        fetched = self._sampler.fetch()
        if fetched is not None:
            for block in range(len(fetched.keys)):
                start = block * self._block_rows
                self._mark_repeats(fetched.rows, slice(start, start + self._block_rows))
        return fetched

    def _mark_repeats(self, rows: Columns, block: slice) -> None:
        numbers = rows[INDEX][block]
        is_context = rows[CONTEXT][block]
        own_numbers = numbers[~is_context & (numbers != PADDING)]
        if not len(own_numbers):
            return
        own = range(int(own_numbers[0]), int(own_numbers[-1]) + 1)
        runs = self._runs_of(int(rows[SOURCE][block.start]))
        for run in runs.overlapping(own):
            is_context |= (numbers >= run.start) & (numbers < run.stop)
        runs.add(own)

    def _runs_of(self, source: int) -> "_Runs":
        runs = self._fetched.pop(source, None) or _Runs()
        self._fetched[source] = runs
        if len(self._fetched) > _REMEMBERED_SOURCES:
            self._fetched.popitem(last=False)
        return runs


class _Runs:
    """The latest runs of successive rows that were fetched from one environment."""

    def __init__(self) -> None:
        self._runs: list[range] = []
        self._stop = 0  # No run goes beyond this.

    def overlapping(self, numbers: range) -> list[range]:
        if numbers.start >= self._stop:
            return []
        return [run for run in self._runs if run.start < numbers.stop and numbers.start < run.stop]

    def add(self, numbers: range) -> None:
        self._stop = max(self._stop, numbers.stop)
        if self._runs and self._runs[-1].stop == numbers.start:
            numbers = range(self._runs.pop().start, numbers.stop)
        self._runs.append(numbers)
        del self._runs[:-_REMEMBERED_RUNS]
