"""The figures in the progress line of `sluice train`."""

import pytest

from sluice_core.config.schema import LearnerConfig
from sluice_core.processes.progress import Count, RecentRate, count_of_phase, progress_line


def test_the_rate_is_zero_until_the_count_rises():
    rate = RecentRate()
    assert rate.update(500, now=0) == 0
    assert rate.update(500, now=1) == 0
    assert rate.update(700, now=2) == 100


def test_the_rate_falls_while_the_count_stands_still():
    rate = RecentRate()
    rate.update(0, now=0)
    assert rate.update(100, now=1) == 100
    assert rate.update(100, now=50) == 2


def test_a_slow_start_is_forgotten_after_twenty_seconds():
    rate = RecentRate()
    rate.update(0, now=0)
    rates = [rate.update(10 * second, now=100 + second) for second in range(1, 30)]
    assert rates[0] < 1
    assert rates[-1] == 10


def test_a_learner_that_resumes_from_further_back_starts_the_rate_anew():
    rate = RecentRate()
    rate.update(0, now=0)
    rate.update(1000, now=1)
    assert rate.update(600, now=2) == 0
    assert rate.update(650, now=3) == 50


def test_the_line_gives_the_time_left_and_a_dash_for_what_is_not_known():
    known = progress_line(Count(500, 2000, "steps"), rate=100, mean_return=21.54)
    assert known == "500/2,000 steps | 100 steps/s | return 21.5 | 0:00:15 left"
    unknown = progress_line(Count(0, 2000, "steps"), rate=0, mean_return=None)
    assert unknown == "0/2,000 steps | 0 steps/s | return - | - left"
    overshot = progress_line(Count(2500, 2000, "steps"), rate=100, mean_return=0)
    assert overshot.endswith("return 0.0 | 0:00:00 left")


@pytest.mark.parametrize(
    ("max_steps", "updates", "start"),
    [
        (2000, 400, "400/1,000 updates | 100 updates/s"),
        (2000, 1000, "50/2,000 steps | 100 steps/s"),
        (0, 1000, "1,000/1,000 updates | 100 updates/s"),
    ],
)
def test_the_line_counts_updates_while_a_run_trains_offline(max_steps, updates, start):
    config = LearnerConfig(max_steps=max_steps, offline_updates=1000)
    count = count_of_phase(config, steps=50, updates=updates)
    assert progress_line(count, rate=100, mean_return=None).startswith(start)
