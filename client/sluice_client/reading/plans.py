"""Chooses the parts of a reader: how it fetches blocks, and what it makes of them.

A block is a run of rows (time steps of one environment), and a window is a sequence of rows that a
reader takes out of a block.
"""

import dataclasses
from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np

from sluice_client.wire.blocks import BlockFormat
from sluice_client.wire.state import ServerState

from .block_samplers import BlockSampler, ReadOnceSampler, WithReplacementSampler
from .queue_sampler import QueueSampler
from .repeats import WithoutRepeats
from .sample_pool import SamplePool, WindowExtractor
from .server_changes import is_prioritized, is_read_once
from .warm_up import AfterWarmUp
from .watched_table import WatchedTable
from .window_reader import sampler_for


class Shortage(NamedTuple):
    """What a reader tells its user when a table cannot give it a batch."""

    awaited: str  # Completes the sentence "Waiting for the table to ...".
    advice: str


class ReadingPlan(Protocol):
    """Makes the parts of one reader, given the state of a server that knows its blocks' format."""

    @property
    def extractor(self) -> Callable[[BlockFormat], WindowExtractor]:
        """Makes the part that finds windows. It may refuse the format with a `ConfigError`."""

    @property
    def rng(self) -> np.random.Generator:
        """Shuffles the windows, and shares the draws among shards."""

    def sampler(
        self, table: WatchedTable, block_format: BlockFormat, state: ServerState
    ) -> BlockSampler:
        """Makes the part that fetches blocks."""

    def pool(self, table: str, block_format: BlockFormat, state: ServerState) -> SamplePool:
        """Makes the part that turns them into batches."""

    def shortage(self, state: ServerState) -> Shortage:
        """Says why there may be no batch."""


@dataclasses.dataclass(frozen=True)
class WithoutFlowControl:
    """The `ReadingPlan` of a `SequenceStream`, which shuffles whatever a table holds."""

    extractor: Callable[[BlockFormat], WindowExtractor]
    rng: np.random.Generator

    def sampler(
        self, table: WatchedTable, block_format: BlockFormat, state: ServerState
    ) -> BlockSampler:
        """Makes the sampler that suits the table."""
        read_once = is_read_once(state, table.name)
        return sampler_for(table, block_format, read_once=read_once, rng=self.rng)

    def pool(self, table: str, block_format: BlockFormat, state: ServerState) -> SamplePool:
        """Makes a pool that gives keys only if the table is prioritized."""
        has_keys = is_prioritized(state, table)
        extractor = self.extractor(block_format)
        return SamplePool(block_format, extractor, self.rng, with_probabilities=has_keys)

    def shortage(self, state: ServerState) -> Shortage:
        """Says that the table has too few steps."""
        return Shortage(
            "hold enough steps for a batch", "Call flush() on the observers that write to it."
        )


@dataclasses.dataclass(frozen=True)
class WithFlowControl:
    """The `ReadingPlan` of a `Reader`, which waits for a warm-up and keeps a queue's order.

    Attributes:
        batch_rows: About how many rows one batch uses up, and at least as many as it has windows.
            The reader takes no more than that from a queue at once, so that the rest stays saved on
            the server, and is there for others.
    """

    extractor: Callable[[BlockFormat], WindowExtractor]
    rng: np.random.Generator
    batch_rows: int
    batch_size: int = 1
    newest: int | None = None

    def sampler(
        self, table: WatchedTable, block_format: BlockFormat, state: ServerState
    ) -> BlockSampler:
        """Makes the sampler that suits the buffer's flow control."""
        sampler: BlockSampler
        if state.flow.is_queue:
            most_blocks = max(self.batch_rows // block_format.length, 1)
            sampler = ReadOnceSampler(table, block_format, most_blocks)
            sampler = WithoutRepeats(sampler, block_format.rows)
            extractor = self.extractor(block_format)
            return QueueSampler(sampler, block_format, extractor, self.batch_rows)
        if state.read_once:
            return ReadOnceSampler(table, block_format)
        sampler = WithReplacementSampler(table, block_format, self.rng, self.batch_rows)
        if state.flow.warmup_steps > 1:
            return AfterWarmUp(sampler, table)
        return sampler

    def pool(self, table: str, block_format: BlockFormat, state: ServerState) -> SamplePool:
        """Makes a pool that always gives keys, and shuffles unless the buffer is a queue."""
        rng = None if state.flow.is_queue else self.rng
        return SamplePool(block_format, self.extractor(block_format), rng, with_probabilities=True)

    def shortage(self, state: ServerState) -> Shortage:
        """Names whichever of the warm-up and the ratio the buffer has."""
        flow = state.flow
        awaited = "hold enough rows for a batch"
        if flow.warmup_steps > 1:
            awaited = f"hold the {flow.warmup_steps} rows of its warm-up"
        if flow.slack_samples is not None:
            awaited += " or, if it does, to get the further rows that samples_per_insert requires"
        return Shortage(awaited, "Check that its writers run, or call flush() on them.")
