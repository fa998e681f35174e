"""Drawing positions by their masses, and the number of batches that one fetch gives."""

import numpy as np
import pytest

from sluice_client.reading import weighted_draws
from sluice_client.reading.block_drawer import chances_in

MASSES = np.array([0, 1, 0, 5, 2, 0.5, 1.5, 0])


@pytest.mark.parametrize("draw", [weighted_draws.independent, weighted_draws.stratified])
def test_even_the_first_position_of_a_batch_follows_the_masses(draw):
    rng = np.random.default_rng(0)
    firsts = [draw(MASSES, 2, 3, rng)[0, 0] for _ in range(4000)]
    shares = np.bincount(firsts, minlength=len(MASSES)) / len(firsts)
    assert shares == pytest.approx(MASSES / MASSES.sum(), abs=0.02)
    assert not shares[MASSES == 0].any()


def test_any_run_of_a_batchs_length_has_one_position_from_each_stratum():
    positions = weighted_draws.stratified(np.ones(800), 20, 10, np.random.default_rng(0)).ravel()
    for first in range(len(positions) - 10):
        assert sorted(positions[first : first + 10] // 80) == list(range(10))


def test_stratified_batches_repeat_no_position_while_there_are_enough():
    positions = weighted_draws.stratified(np.ones(200), 20, 10, np.random.default_rng(0))
    assert sorted(positions.ravel()) == list(range(200))


@pytest.mark.parametrize(
    ("usual", "relative_mass", "mean"), [(2.5, 1, 2.5), (10, 1.1, 11), (85, 9, 95.2), (0, 1, 1)]
)
def test_a_fetch_gives_batches_in_proportion_to_its_mass_within_limits(usual, relative_mass, mean):
    rng = np.random.default_rng(0)
    counts = [weighted_draws.batch_count(usual, relative_mass, rng) for _ in range(2000)]
    assert np.mean(counts) == pytest.approx(mean, abs=0.03)


def test_the_chance_of_being_fetched_is_exact_for_likely_and_for_very_unlikely_blocks():
    chances = chances_in(3, np.array([1, 0.5, 1e-30]))
    assert chances == pytest.approx([1, 0.875, 3e-30], rel=1e-9, abs=0)
