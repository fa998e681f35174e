import numpy as np
import pytest

from benchmarks.resume import mean_interval, table_rows
from benchmarks.resume_pairs import Continuation, Pair


def test_the_interval_is_students():
    # The standard error is 1 / sqrt(3), and the tables give t = 4.303 for two degrees of freedom.
    assert mean_interval(np.array([1.0, 2.0, 3.0])) == pytest.approx((-0.484, 4.484), abs=0.02)


def test_a_dip_is_negative_and_the_pairs_of_a_seed_count_as_one_value():
    def pair(loss):
        unbroken = Continuation(policy=[500, 600, 700], curve=[0, 0, 0])
        resumed = Continuation(policy=[500 - loss, 600, 700], curve=[0, 0, 0])
        return Pair(0, unbroken, resumed)

    rows = table_rows([[pair(loss)] * 5 for loss in (10, 20, 30)], "policy")

    assert rows[0] == ["the policy", "4,096", "500", "480", "-20", "-45 to +5"]
    assert rows[1] == ["the policy", "12,288", "600", "600", "+0", "+0 to +0"]
