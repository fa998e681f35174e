import types

import pytest

from sluice_client import waiting


@pytest.fixture
def clock(monkeypatch):
    def sleep(seconds):
        clock.now += seconds
        clock.sleeps += 1

    clock = types.SimpleNamespace(now=0.0, sleeps=0, sleep=sleep, monotonic=lambda: clock.now)
    monkeypatch.setattr(waiting, "time", clock)
    return clock


def wait_for(seconds, rhythm, clock):
    """How many polls it took, and how late it ended."""
    wait, clock.sleeps = waiting.Wait("a rollout"), 0
    while wait.waited < seconds:
        wait.pause(expected_seconds=rhythm.seconds)
    rhythm.record(wait)
    return clock.sleeps, wait.waited - seconds


def test_a_wait_that_recurs_comes_to_need_few_polls_and_to_end_on_time(clock):
    rhythm = waiting.WaitEstimator()
    (first, _), *_, (polls, late) = (wait_for(0.3, rhythm, clock) for _ in range(30))
    assert polls < first / 3 and late < 0.005


def test_a_wait_that_is_much_shorter_than_usual_is_soon_followed(clock):
    rhythm = waiting.WaitEstimator()
    for _ in range(10):
        wait_for(5.0, rhythm, clock)
    lateness = [wait_for(0.01, rhythm, clock)[1] for _ in range(8)]
    assert lateness[0] <= 0.1 and lateness[-1] < 0.005
