import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sluice_client.writing.flush_rule import FlushRule

MIB = 1 << 20


@pytest.mark.parametrize(
    ("interval", "envs", "call_bytes", "expected"),
    [
        pytest.param(100, 4, 400, 100, id="the interval"),
        pytest.param(100, 4, MIB // 2, 4, id="2 MiB"),
        pytest.param(100, 1024, 2048, 16, id="16384 rows"),
        pytest.param(100, 1, 50 * MIB, 1, id="never less than one call"),
        pytest.param("auto", 2, 10, 8192, id="auto has only the limits of size"),
    ],
)
def test_the_tightest_limit_decides_the_calls_in_a_message(interval, envs, call_bytes, expected):
    assert FlushRule(interval, envs, call_bytes).max_calls == expected


@settings(max_examples=50)
@given(
    interval=st.just("auto") | st.integers(1, 10**6),
    envs=st.integers(1, 20_000),
    row_bytes=st.integers(1, 100_000),
)
def test_a_message_holds_as_many_calls_as_the_limits_allow(interval, envs, row_bytes):
    def fits(calls):
        is_small = calls * envs * row_bytes <= 2 * MIB and calls * envs <= 16_384
        return is_small and (interval == "auto" or calls <= interval)

    calls = FlushRule(interval, envs, envs * row_bytes).max_calls
    assert calls == 1 or (calls > 1 and fits(calls))
    assert not fits(calls + 1)


@pytest.mark.parametrize("round_trip_seconds", [0.0, 0.1, 5.0])
def test_with_a_fixed_interval_the_deadline_ignores_the_round_trip(round_trip_seconds):
    rule = FlushRule(100, envs=1, call_bytes=10)
    rule.record_first_call(10.0, round_trip_seconds)
    assert rule.deadline == 10.75
    assert not rule.is_auto


def test_with_auto_each_deadline_is_two_round_trips_away_within_50_to_250_ms():
    rule = FlushRule("auto", envs=1, call_bytes=10)
    delays = []
    for now, round_trip_seconds in enumerate([0.0, 0.01, 0.04, 3.0, 0.1]):
        rule.record_first_call(now, round_trip_seconds)
        delays.append(rule.deadline - now)
    assert delays == pytest.approx([0.05, 0.05, 0.08, 0.25, 0.2])
    assert rule.is_auto


def test_a_writer_is_idle_from_three_quarters_of_a_second_after_its_last_flush():
    rule = FlushRule(100, envs=1, call_bytes=10)
    rule.record_flush(10.0)
    assert not rule.is_idle(10.7)
    assert rule.is_idle(10.75)
    rule.record_flush(10.75)
    assert not rule.is_idle(11.0)
