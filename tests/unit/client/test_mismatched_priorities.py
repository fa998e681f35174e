"""How a reader makes up for a server whose sums count other rows than its own windows' first."""

import numpy as np
import pytest

from sluice_client.reading.block_drawer import DrawnBlocks, chances_in
from sluice_client.reading.distributions import RowMasses
from sluice_client.reading.extra_draws import MOST_DRAWS, ExtraDraws
from sluice_client.reading.fetch import Fetch
from sluice_client.reading.mean_mass import MeanMass
from sluice_client.wire.priority_exchange import Totals

ROWS = 64  # In a block.
NUMBERS = np.arange(1000 * ROWS).reshape(-1, ROWS)
EVERY_ROW = NUMBERS >= 0
STRIDED = NUMBERS % 16 == 0
SKEWED = np.random.default_rng(0).lognormal(sigma=2, size=NUMBERS.shape)


class Simulation:
    """A server that draws blocks by their `counted` rows, and a reader with other `starts`."""

    def __init__(self, masses, counted=EVERY_ROW, starts=EVERY_ROW, newest=NUMBERS.size):
        self.masses = masses
        self.counted = counted
        self.starts = starts
        self.is_new = NUMBERS.size - NUMBERS <= newest
        self.extra_draws = ExtraDraws(most_blocks=10**6)
        self.mean_mass = MeanMass()
        self._rng = np.random.default_rng(0)

    def fetch(self, planned_draws=64):
        draws = self.extra_draws.draws(planned_draws)
        sums = (self.masses * self.counted).sum(axis=1)
        counts = self._rng.multinomial(draws, sums / sums.sum())
        kept = (counts > 0) & self.is_new.any(axis=1)
        probabilities = sums[kept] / sums.sum()
        numbers = NUMBERS[kept]
        chances = chances_in(draws, probabilities)
        fetch = Fetch(
            DrawnBlocks({}, numbers, numbers[:, 0], chances, probabilities, counts[kept], {}),
            draws,
            RowMasses(self.masses[kept], numbers, sums.sum()),
            all_starts=np.flatnonzero(self.starts[kept]),
            starts=np.flatnonzero((self.starts & self.is_new)[kept]),
            ages=NUMBERS.size - 1 - numbers,
            step_counts=self.is_new[kept].sum(axis=1),
            table_steps=self.is_new.sum(),
        )
        useful_share = self.is_new.any(axis=1).mean()
        self.extra_draws.observe(planned_draws, useful_share, fetch.effective_draws() / draws)
        return fetch

    def relative_mean_mass(self, fetch):
        """The mean mass that the reader finds, over the true one."""
        counted = self.masses[self.counted]
        totals = Totals(1.0, counted.size, counted.sum(), (counted**2).sum())
        found = self.mean_mass.update(fetch.estimates(), fetch.table_steps, totals)
        return found / self.masses[self.starts].mean()


@pytest.mark.parametrize("starts", [EVERY_ROW, STRIDED])
def test_a_reader_whose_starts_the_server_counts_draws_no_more_and_has_exact_weights(starts):
    simulation = Simulation(SKEWED, counted=starts, starts=starts)
    for _ in range(20):
        fetch = simulation.fetch()
        assert fetch.draws == 64
        assert simulation.relative_mean_mass(fetch) == pytest.approx(1)


def test_weights_stay_exact_when_one_block_has_nearly_all_the_mass():
    starts = EVERY_ROW.copy()
    starts[0] = STRIDED[0]
    simulation = Simulation(np.where(NUMBERS, 1.0, 1e12), counted=starts, starts=starts)
    assert simulation.relative_mean_mass(simulation.fetch()) == pytest.approx(1)


@pytest.mark.parametrize("other_rows", [1.0, 1e-6])
def test_a_strided_reader_gets_enough_draws_and_weights_of_the_right_scale(other_rows):
    start_masses = np.full(NUMBERS.shape, 0.01)
    start_masses[:100] = 0.1
    simulation = Simulation(np.where(STRIDED, start_masses, other_rows), starts=STRIDED)
    fetches = [simulation.fetch() for _ in range(50)]
    assert np.mean([fetch.effective_draws() for fetch in fetches]) == pytest.approx(64, rel=0.1)
    relative_masses = [simulation.relative_mean_mass(fetch) for fetch in fetches]
    assert np.mean(relative_masses) == pytest.approx(1, abs=0.05)


def test_a_block_that_comes_for_its_old_rows_does_not_hide_that_the_newer_ones_were_missed():
    masses = np.ones(NUMBERS.shape)
    masses[0, :32] = 1e9
    simulation = Simulation(masses, newest=NUMBERS.size - 32)
    assert len(simulation.fetch().blocks.keys) == 1
    assert simulation.extra_draws.were_too_few


def test_extra_draws_have_a_limit_and_end_soon_after_the_need():
    extra_draws = ExtraDraws(most_blocks=10**6)
    extra_draws.observe(64, useful_share=1, efficiency=1e-3)
    assert (extra_draws.were_too_few, extra_draws.can_grow) == (True, True)
    assert extra_draws.draws(64) == MOST_DRAWS
    for _ in range(10):
        extra_draws.observe(64, useful_share=1, efficiency=1)
    assert extra_draws.draws(64) == 64


def test_extra_draws_stay_within_the_memory_for_a_fetch():
    extra_draws = ExtraDraws(most_blocks=100)
    for _ in range(2):
        extra_draws.observe(64, useful_share=1, efficiency=0.01)
    assert extra_draws.draws(64) == 100
    assert (extra_draws.were_too_few, extra_draws.can_grow) == (True, False)
