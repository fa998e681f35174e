"""The figures in the progress line of `sluice train`."""

from sluice_core.processes.progress import RecentStepRate, progress_line


def test_the_rate_is_zero_until_the_count_rises():
    rate = RecentStepRate()
    assert rate.update(500, now=0) == 0
    assert rate.update(500, now=1) == 0
    assert rate.update(700, now=2) == 100


def test_the_rate_falls_while_the_count_stands_still():
    rate = RecentStepRate()
    rate.update(0, now=0)
    assert rate.update(100, now=1) == 100
    assert rate.update(100, now=50) == 2


def test_a_slow_start_is_forgotten_after_twenty_seconds():
    rate = RecentStepRate()
    rate.update(0, now=0)
    rates = [rate.update(10 * second, now=100 + second) for second in range(1, 30)]
    assert rates[0] < 1
    assert rates[-1] == 10


def test_a_learner_that_resumes_from_further_back_starts_the_rate_anew():
    rate = RecentStepRate()
    rate.update(0, now=0)
    rate.update(1000, now=1)
    assert rate.update(600, now=2) == 0
    assert rate.update(650, now=3) == 50


def test_the_line_gives_the_time_left_and_a_dash_for_what_is_not_known():
    known = progress_line(500, 2000, rate=100, mean_return=21.54)
    assert known == "500/2,000 steps | 100 steps/s | return 21.5 | 0:00:15 left"
    unknown = progress_line(0, 2000, rate=0, mean_return=None)
    assert unknown == "0/2,000 steps | 0 steps/s | return - | - left"
    overshot = progress_line(2500, 2000, rate=100, mean_return=0)
    assert overshot.endswith("return 0.0 | 0:00:00 left")
