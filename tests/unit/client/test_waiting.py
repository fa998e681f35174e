"""Waits, on a clock that moves only when they sleep."""

import threading
from typing import NamedTuple

import pytest

from sluice_client import waiting
from sluice_client.errors import ConfigError, Interrupted, Unavailable, WaitTimeout


class Clock:
    """Stands in for the `time` module."""

    def __init__(self):
        self.now = 0.0
        self.sleeps = 0

    def monotonic(self):
        return self.now

    def sleep(self, seconds):
        self.now += seconds
        self.sleeps += 1


class Outcome(NamedTuple):
    polls: int
    seconds_late: float


@pytest.fixture
def clock(monkeypatch):
    clock = Clock()
    monkeypatch.setattr(waiting, "time", clock)
    return clock


def wait_for(seconds, estimator, clock):
    """Polls for something that takes `seconds` to happen."""
    clock.sleeps = 0
    wait = waiting.Wait("a rollout")
    while wait.waited < seconds:
        wait.pause(expected_seconds=estimator.seconds)
    estimator.record(wait)
    return Outcome(clock.sleeps, wait.waited - seconds)


def test_a_wait_that_recurs_comes_to_need_few_polls_and_to_end_on_time(clock):
    estimator = waiting.WaitEstimator()
    first, *_, last = [wait_for(0.3, estimator, clock) for _ in range(30)]
    assert last.polls < first.polls / 3
    assert last.seconds_late < 0.005


def test_a_wait_that_is_much_shorter_than_usual_is_soon_followed(clock):
    estimator = waiting.WaitEstimator()
    for _ in range(10):
        wait_for(5.0, estimator, clock)
    first, second, *_, last = [wait_for(0.01, estimator, clock) for _ in range(8)]
    assert first.seconds_late <= 0.1
    assert second.seconds_late < 0.05
    assert last.seconds_late < 0.005


def test_a_pause_lasts_at_least_as_long_as_asked_up_to_a_tenth_of_a_second(clock):
    wait = waiting.Wait("a rollout")
    wait.pause(least_seconds=0.05)
    assert wait.waited == pytest.approx(0.05)
    wait.pause(least_seconds=5)
    assert wait.waited == pytest.approx(0.15)


def test_a_wait_gives_up_at_its_deadline_with_advice(clock):
    wait = waiting.Wait("a rollout", timeout_seconds=2, advice="Start an actor.")
    clock.now = 1.99
    wait.check()
    clock.now = 2.0
    with pytest.raises(WaitTimeout, match=r"for a rollout after 2 s\. Start an actor\."):
        wait.check()


def test_a_request_to_stop_comes_before_a_time_out(clock):
    stop = threading.Event()
    stop.set()
    with pytest.raises(Interrupted):
        waiting.Wait("a rollout", timeout_seconds=0, stop=stop).check()


def test_a_long_wait_is_logged_less_and_less_often_but_once_a_minute(clock, caplog):
    wait = waiting.Wait("a rollout")
    for second in range(200):
        clock.now = second
        wait.check()
    assert caplog.messages == [
        f"Waiting for a rollout ({n} s so far)." for n in (3, 15, 75, 135, 195)
    ]


def test_a_call_is_repeated_only_while_the_server_is_unavailable(clock):
    errors = iter([Unavailable(), Unavailable(), ConfigError()])

    def call():
        raise next(errors)

    with pytest.raises(ConfigError):
        waiting.retry(call, waiting.Wait("the server"))
    assert clock.sleeps == 2


def test_a_call_in_a_thread_gives_its_result_or_its_error():
    wait = waiting.Wait("a call")
    assert waiting.in_thread(lambda: 7, wait) == 7
    with pytest.raises(ZeroDivisionError):
        waiting.in_thread(lambda: 1 / 0, wait)


def test_a_call_in_a_thread_is_left_behind_when_the_wait_ends():
    finished = threading.Event()
    with pytest.raises(WaitTimeout):
        waiting.in_thread(finished.wait, waiting.Wait("a call", timeout_seconds=0))
    finished.set()
