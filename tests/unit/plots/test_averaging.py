"""The mean and the band of several seeds' curves."""

import numpy as np
import pytest

from sluice.plots.averaging import average


def curve(*points):
    return np.array(points, float).reshape(-1, 2)


@pytest.mark.parametrize(
    ("band", "low", "high"),
    [("range", 1, 7), ("std", 3 - 12**0.5, 3 + 12**0.5), ("stderr", 1, 5)],
)
def test_each_kind_of_band(band, low, high):
    found = average([curve((10, value)) for value in (1, 1, 7)], band)
    assert (found.low[0], found.mean[0], found.high[0]) == pytest.approx((low, 3, high))


def test_seeds_that_log_at_other_steps_are_compared_at_the_same_steps():
    found = average([curve((0, 0), (99, 198)), curve((1, 0), (50, 0), (100, 0))], "range")
    assert found.x.tolist() == [1, 50, 100]
    assert found.mean.tolist() == [1, 50, 99]
    assert found.counts.tolist() == [2, 2, 2]


def test_a_seed_counts_only_where_it_has_points():
    early, late = curve((10, 0), (30, 0)), curve((30, 4), (60, 6))
    found = average([early, late, curve()], "stderr")
    assert found.x.tolist() == [10, 30, 60]
    assert found.counts.tolist() == [1, 2, 1]
    assert found.mean.tolist() == [0, 2, 6]
    assert found.high.tolist() == pytest.approx([0, 4, 6])


def test_the_line_breaks_where_a_seed_ends_unless_its_last_value_is_held():
    curves = [curve((10, 8), (20, 8)), curve((10, 0), (20, 0), (30, 0), (40, 0))]
    assert [part.mean.tolist() for part in average(curves, "std").stretches()] == [[4, 4], [0, 0]]
    [held] = average(curves, "std", hold_last=True).stretches()
    assert held.mean.tolist() == [4, 4, 4, 4]
    assert held.has_all.tolist() == [True, True, False, False]
