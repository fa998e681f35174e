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
from .extra_draws import ExtraDraws
from .fetch import Fetch, count_steps
from .fetch_sizes import FetchSize, FetchSizer
from .mean_mass import MeanMass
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
        self._extra_draws = ExtraDraws(self._sizer.most_blocks)
        self._mean_mass = MeanMass()
        self._warnings: set[str] = set()

    def draw(self, wanted: int) -> Windows | None:
        """Returns up to 96 batches, or None if the table has no window or is warming up."""
        fetched = self._fetch(wanted)
        if fetched is None:
            return None
        size, fetch = fetched
        row_masses = fetch.row_masses
        inverse_chances = (1 / fetch.blocks.chances)[fetch.starts // self._block_format.rows]
        masses = row_masses.masses.take(fetch.starts) * inverse_chances
        total_mass = masses.sum()
        if not total_mass:
            return None
        batches = self._batch_count(size, row_masses, total_mass, wanted)
        draw = weighted_draws.independent if size.covers_table else weighted_draws.stratified
        starts = fetch.starts.take(draw(masses, batches, size.strata, self._rng).ravel())
        mean_mass = self._find_mean_mass(fetch)
        labels = {
            KEY: row_masses.keys.take(starts),
            AGE: fetch.ages.take(starts),
            RELATIVE_PROBABILITY: row_masses.masses.take(starts) / mean_mass,
        }
        return Windows(fetch.blocks.rows, starts, labels, time.monotonic() + FRESH_SECONDS)

    def _fetch(self, wanted: int) -> tuple[FetchSize, Fetch] | None:
        """Fetches blocks, and again if they turn out to be too few."""
        states = self._table.states()
        if not self._is_warm(states):
            return None
        newest_of_shard = self._newest / len(states)
        tables = self._distribution.tables(states, newest_of_shard)
        table_blocks = sum(table.blocks for table in tables.values())
        table_steps = sum(table.steps for table in tables.values())
        useful_share = min((self._newest + self._block_format.length) / max(table_steps, 1), 1)
        size = self._sizer.size(table_blocks, wanted, useful_share)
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
        blocks = self._drawer.draw(shard_draws, self._extra_draws.draws(size.draws))
        self._warn_if_wasteful()
        if blocks is None:
            needs_more = self._needs_more_draws(size, useful_share, fetch=None)
            return self._fetch(wanted) if needs_more else None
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
        new_steps = sum(min(table.steps, newest_of_shard) for table in tables.values())
        step_counts = count_steps(
            blocks,
            is_new=ages < self._newest,
            context=self._block_format.context,
            with_reset_rows=new_steps < table_steps,
        )
        fetch = Fetch(
            blocks,
            draws=blocks.draw_counts.sum() + self._drawer.too_old_draws,
            row_masses=self._distribution.row_masses(blocks, all_starts),
            all_starts=all_starts,
            starts=starts,
            ages=ages,
            step_counts=step_counts,
            table_steps=new_steps,
        )
        if self._needs_more_draws(size, useful_share, fetch):
            return self._fetch(wanted)
        return size, fetch

    def _needs_more_draws(self, size: FetchSize, useful_share: float, fetch: Fetch | None) -> bool:
        """Sizes later fetches by this one, which is None if it kept no block, and judges it."""
        if not self._distribution.is_prioritized:
            return False
        if fetch is not None:
            efficiency = fetch.effective_draws() / fetch.draws
        elif self._drawer.too_old_draws:
            efficiency = 1 / self._drawer.too_old_draws  # It is less, by an unknown amount.
        else:
            return False
        extra_draws = self._extra_draws
        extra_draws.observe(size.draws, useful_share, efficiency)
        if extra_draws.were_too_few and not extra_draws.can_grow:
            self._warn_once(
                f"Batches from {self._table.name} are less varied than they should be, and their "
                "probabilities and weights are biased. Most of the buffer's priority is on steps "
                "that this reader does not draw: older ones than `newest`, or ones at which none "
                "of its sequences start. Lower those steps' priorities, or "
                f"{config_key(self._table.name, 'priority_exponent')} on the server."
            )
        return extra_draws.were_too_few and extra_draws.can_grow

    def _find_mean_mass(self, fetch: Fetch) -> float:
        if not self._distribution.is_prioritized:
            return 1.0
        has_totals = self._selection.newest is None  # No server sums up just the newest windows.
        totals = fetch.row_masses.totals if has_totals else None
        return self._mean_mass.update(fetch.estimates(), fetch.table_steps, totals)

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

    def _warn_if_wasteful(self) -> None:
        if self._drawer.too_old_draws <= _WASTED_DRAWS_WORTH_A_WARNING:
            return
        key = config_key(self._table.name, "newest_steps")
        advice = f"To avoid that, set {key} to that number on the server."
        if self._distribution.is_prioritized:
            advice = "Raise `newest`, or give new steps higher priorities."
        self._warn_once(
            f"Reading the newest {self._newest} steps is slow, as most blocks that are drawn are "
            f"older. {advice}"
        )

    def _warn_once(self, message: str) -> None:
        if message not in self._warnings:
            self._warnings.add(message)
            _log.warning(message)


def _ages(blocks: DrawnBlocks, arrived_rows: Mapping[Connection, int]) -> np.ndarray:
    """Returns each row's age, taking every shard to have had as many rows since as its own."""
    ages = np.empty_like(blocks.arrivals)
    for shard, own in blocks.by_shard.items():
        arrivals = blocks.arrivals[own]
        latest = arrivals.max(initial=arrived_rows[shard] - 1)  # More may have come since.
        ages[own] = (latest - arrivals) * len(arrived_rows)
    return ages
