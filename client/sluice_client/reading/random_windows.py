"""Draws windows at random from a buffer that keeps them, as a plain replay buffer would.

A block is a run of rows (time steps of one environment), and a window is a sequence of rows in one.
The servers draw blocks, and the reader draws windows in those. It gives each window its mass (1, or
a power of its priority) divided by the chance that its block was fetched. So every window's
probability follows its mass, whichever block or shard has it, and however Reverb chose that block.
"""

import logging
import math
import time
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from sluice_client.network.connection import Connection
from sluice_client.wire.blocks import INDEX, PADDING, BlockFormat
from sluice_client.wire.state import ServerState
from sluice_client.wire.tables import config_key

from . import weighted_draws
from .block_drawer import BlockDrawer, DrawnBlocks, ShardDraw
from .distributions import Distribution, RowMasses, contents_of
from .fetch_sizes import FetchSize, FetchSizer
from .sample_pool import AGE, KEY, RELATIVE_PROBABILITY, WindowExtractor, Windows
from .watched_table import WatchedTable

_log = logging.getLogger("sluice")

# With the 0.2 s in which a server shows new rows, this keeps batches less than a second behind.
FRESH_SECONDS = 0.7

_MOST_GROWTH_AFTER_FIRST_FETCH = 1.15
_WEIGHT_OF_LATEST_MASS = 0.05
_WASTED_DRAWS_WORTH_A_WARNING = 2000


class Selection(NamedTuple):
    """What one reader asks of its draws.

    Attributes:
        batch_size: The windows in a batch, which are spread over many blocks.
        newest: Draw only windows with a lower age than this. None draws from all.
        awaits_warm_up: Draw none while the buffer holds fewer steps than its `warmup_steps`.
    """

    batch_size: int
    newest: int | None = None
    awaits_warm_up: bool = False


class _Fetch(NamedTuple):
    size: FetchSize
    blocks: DrawnBlocks
    all_starts: np.ndarray
    starts: np.ndarray  # Of the windows that are new enough.
    ages: np.ndarray  # As [blocks, rows].


class RandomWindows:
    """A `WindowSource` whose batches are varied, and expire within a second.

    Args:
        table: The buffer's table.
        block_format: The format of its blocks.
        extractor: Finds their windows.
        distribution: Says how likely each is.
        selection: What the reader asks for.
        rng: Makes the reader's part of the draws.
    """

    def __init__(
        self,
        table: WatchedTable,
        block_format: BlockFormat,
        extractor: WindowExtractor,
        distribution: Distribution,
        selection: Selection,
        rng: np.random.Generator,
    ) -> None:
        self._table = table
        self._block_format = block_format
        self._extractor = extractor
        self._distribution = distribution
        self._selection = selection
        self._newest = selection.newest or math.inf
        self._rng = rng
        self._sizer = FetchSizer(block_format, selection.batch_size)
        self._drawer = BlockDrawer(table.shards, block_format, self._sizer.most_blocks, rng)
        self._usual_mass_share = 0.0
        self._fetch_count = 0
        self._has_warned = False

    def draw(self, wanted: int) -> Windows | None:
        """Returns up to 96 batches, or None if the table has no window or is warming up."""
        fetch = self._fetch(wanted)
        if fetch is None or not len(fetch.starts):
            return None
        row_masses = self._distribution.row_masses(fetch.blocks, fetch.all_starts)
        inverse_chances = (1 / fetch.blocks.chances)[fetch.starts // self._block_format.rows]
        masses = row_masses.masses.take(fetch.starts) * inverse_chances
        total_mass = masses.sum()
        if not total_mass:
            return None
        batches = self._batch_count(fetch.size, row_masses, total_mass, wanted)
        draw = weighted_draws.independent if fetch.size.covers_table else weighted_draws.stratified
        starts = fetch.starts.take(draw(masses, batches, fetch.size.strata, self._rng).ravel())
        mean_mass = row_masses.mean_mass
        if self._selection.newest is not None:  # No server sums up just those windows.
            mean_mass = total_mass / inverse_chances.sum()
        labels = {
            KEY: row_masses.keys.take(starts),
            AGE: fetch.ages.take(starts),
            RELATIVE_PROBABILITY: row_masses.masses.take(starts) / mean_mass,
        }
        return Windows(fetch.blocks.rows, starts, labels, time.monotonic() + FRESH_SECONDS)

    def _fetch(self, wanted: int) -> _Fetch | None:
        """Fetches blocks, and again if the reader's very first turn out to be too few."""
        states = self._table.states()
        if not self._is_warm(states):
            return None
        newest_of_shard = self._newest / len(states)
        tables = self._distribution.tables(states, newest_of_shard)
        table_blocks = sum(table.blocks for table in tables.values())
        table_steps = sum(table.steps for table in tables.values())
        useful_share = min((self._newest + self._block_format.length) / max(table_steps, 1), 1)
        size = self._sizer.size(table_blocks, wanted, useful_share)
        self._warn_if_wasteful(size.draws * (1 - useful_share))
        arrived = {shard: contents_of(state).arrived_rows for shard, state in states.items()}
        shard_draws = {
            shard: ShardDraw(
                table.name,
                table.mass,
                oldest_arrival=max(arrived[shard] - newest_of_shard, 0),
                draws_ahead=contents_of(states[shard]).draws_ahead,
            )
            for shard, table in tables.items()
        }
        blocks = self._drawer.draw(shard_draws, size.draws)
        if blocks is None:
            return None
        ages = _ages(blocks, arrived)
        all_starts = self._extractor.starts(blocks.rows)
        starts = all_starts
        if self._selection.newest is not None:
            starts = all_starts[ages.take(all_starts) < self._selection.newest]
        is_first = not self._sizer.has_seen_blocks
        self._sizer.observe(self._own_row_counts(blocks), len(starts))
        if is_first:
            better_size = self._sizer.size(table_blocks, wanted, useful_share)
            if better_size.draws > _MOST_GROWTH_AFTER_FIRST_FETCH * size.draws:
                return self._fetch(wanted)
        return _Fetch(size, blocks, all_starts, starts, ages)

    def _is_warm(self, states: Mapping[Connection, ServerState]) -> bool:
        """It is asked at every fetch, as a buffer may be cleared or restart without its replay."""
        if not states:
            return False
        if not self._selection.awaits_warm_up:
            return True
        steps = sum(state.table_steps[self._table.name] for state in states.values())
        warmup_steps = max(state.flow.warmup_steps for state in states.values())
        return warmup_steps <= 1 or steps >= warmup_steps  # A lone reset row is not a step.

    def _own_row_counts(self, blocks: DrawnBlocks) -> np.ndarray:
        indices = blocks.rows[INDEX].reshape(blocks.arrivals.shape)
        return np.count_nonzero(indices[:, self._block_format.context :] != PADDING, axis=1)

    def _batch_count(
        self, size: FetchSize, row_masses: RowMasses, total_mass: float, wanted: int
    ) -> int:
        mass_share = total_mass / row_masses.total_mass
        relative_mass = mass_share / (self._usual_mass_share or mass_share)
        self._fetch_count += 1
        weight = max(1 / self._fetch_count, _WEIGHT_OF_LATEST_MASS)
        self._usual_mass_share += weight * (mass_share - self._usual_mass_share)
        usual_batches = min(size.batches, max(row_masses.most_draws, wanted) / size.strata)
        return weighted_draws.batch_count(usual_batches, relative_mass, self._rng)

    def _warn_if_wasteful(self, wasted_draws: float) -> None:
        if wasted_draws > _WASTED_DRAWS_WORTH_A_WARNING and not self._has_warned:
            self._has_warned = True
            _log.warning(
                "Reading the newest %d steps is slow, as most blocks that are drawn are older. "
                "Unless the buffer is prioritized, set %s to that number on the server.",
                self._newest,
                config_key(self._table.name, "newest_steps"),
            )


def _ages(blocks: DrawnBlocks, arrived_rows: Mapping[Connection, int]) -> np.ndarray:
    """Returns each row's age, taking every shard to have had as many rows since as its own."""
    ages = np.empty_like(blocks.arrivals)
    for shard, own in blocks.by_shard.items():
        arrivals = blocks.arrivals[own]
        latest = arrivals.max(initial=arrived_rows[shard] - 1)  # More may have come since.
        ages[own] = (latest - arrivals) * len(arrived_rows)
    return ages
