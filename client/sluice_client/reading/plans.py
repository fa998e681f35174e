"""Chooses the parts of a reader: where its windows come from, and what its batches are given.

A block is a run of rows (time steps of one environment), and a window is a sequence of rows that a
reader takes out of a block.
"""

import dataclasses
from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np

from sluice_client.wire.blocks import BlockFormat
from sluice_client.wire.state import ServerState

from .block_samplers import BlockSampler, ReadOnceSampler
from .distributions import Distribution
from .every_window import EveryWindow
from .queue_sampler import QueueSampler
from .random_windows import RandomWindows, Selection
from .repeats import WithoutRepeats
from .sample_pool import AGE, KEY, RELATIVE_PROBABILITY, WindowExtractor, WindowSource
from .server_changes import is_prioritized, is_read_once
from .watched_table import WatchedTable


class Shortage(NamedTuple):
    """What a reader tells its user when a table cannot give it a batch."""

    awaited: str  # Completes the sentence "Waiting for the table to ...".
    advice: str


class Target(NamedTuple):
    """A table that is to be read, whose server knows the format of its blocks."""

    table: WatchedTable
    state: ServerState
    block_format: BlockFormat
    extractor: WindowExtractor
    distribution: Distribution  # It is used unless the table is read once.


class ReadingPlan(Protocol):
    """Makes the parts of one reader."""

    @property
    def extractor(self) -> Callable[[BlockFormat], WindowExtractor]:
        """Makes the part that finds windows. It may refuse the format with a `ConfigError`."""

    @property
    def rng(self) -> np.random.Generator:
        """Makes the reader's random choices."""

    def source(self, target: Target) -> WindowSource:
        """Makes the part that fetches blocks and chooses windows in them."""

    def labels(self, table: str, state: ServerState) -> tuple[str, ...]:
        """Names the columns that a `SamplePool` is to add to each batch."""

    def shortage(self, state: ServerState) -> Shortage:
        """Says why there may be no batch."""


@dataclasses.dataclass(frozen=True)
class SequenceStreamPlan:
    """The `ReadingPlan` of a `SequenceStream`, which shuffles whatever a table holds."""

    extractor: Callable[[BlockFormat], WindowExtractor]
    rng: np.random.Generator
    batch_size: int

    def source(self, target: Target) -> WindowSource:
        """Makes the source that suits the table."""
        if is_read_once(target.state, target.table.name):
            return _each_once(target, self.rng)
        return _at_random(target, Selection(self.batch_size), self.rng)

    def labels(self, table: str, state: ServerState) -> tuple[str, ...]:
        """Names keys and probabilities, if the table is prioritized."""
        return (KEY, RELATIVE_PROBABILITY) if is_prioritized(state, table) else ()

    def shortage(self, state: ServerState) -> Shortage:
        """Says that the table has too few steps."""
        return Shortage(
            "hold enough steps for a batch", "Call flush() on the observers that write to it."
        )


@dataclasses.dataclass(frozen=True)
class ReaderPlan:
    """The `ReadingPlan` of a `Reader`, which waits for a warm-up and keeps a queue's order.

    Attributes:
        batch_rows: About how many rows one batch uses up, and at least as many as it has windows.
            The reader takes no more than that from a queue at once, so that the rest stays saved on
            the server, and is there for others.
        batch_size: The windows in a batch.
        newest: Draw only from so many of the buffer's newest steps. None draws from all.
    """

    extractor: Callable[[BlockFormat], WindowExtractor]
    rng: np.random.Generator
    batch_rows: int
    batch_size: int
    newest: int | None = None

    def source(self, target: Target) -> WindowSource:
        """Makes the source that suits the buffer's flow control."""
        if target.state.flow.is_queue:
            return self._in_order(target)
        if target.state.read_once:
            return _each_once(target, self.rng)
        selection = Selection(self.batch_size, self.newest, awaits_warm_up=True)
        return _at_random(target, selection, self.rng)

    def labels(self, table: str, state: ServerState) -> tuple[str, ...]:
        """Names keys and ages, and probabilities if the table is prioritized."""
        return (KEY, AGE, RELATIVE_PROBABILITY) if is_prioritized(state, table) else (KEY, AGE)

    def shortage(self, state: ServerState) -> Shortage:
        """Names whichever of the warm-up, the ratio and `newest` may be the cause."""
        flow = state.flow
        awaited = "hold enough rows for a batch"
        if flow.warmup_steps > 1:
            awaited = f"hold the {flow.warmup_steps} rows of its warm-up"
        if flow.slack_samples is not None:
            awaited += " or, if it does, to get the further rows that samples_per_insert requires"
        advice = "Check that its writers run, or call flush() on them."
        if self.newest is not None:
            advice += (
                f" With newest={self.newest}, a sequence or an episode counts only if all its rows "
                "are among so many of the newest, so newest may be too low."
            )
        return Shortage(awaited, advice)

    def _in_order(self, target: Target) -> WindowSource:
        block_format = target.block_format
        most_blocks = max(self.batch_rows // block_format.length, 1)
        sampler: BlockSampler = ReadOnceSampler(target.table, block_format, most_blocks)
        sampler = WithoutRepeats(sampler, block_format.rows)
        sampler = QueueSampler(sampler, block_format, target.extractor, self.batch_rows)
        return EveryWindow(sampler, block_format, target.extractor, rng=None)


def _each_once(target: Target, rng: np.random.Generator) -> WindowSource:
    sampler = ReadOnceSampler(target.table, target.block_format)
    return EveryWindow(sampler, target.block_format, target.extractor, rng)


def _at_random(target: Target, selection: Selection, rng: np.random.Generator) -> WindowSource:
    return RandomWindows(
        target.table, target.block_format, target.extractor, target.distribution, selection, rng
    )
