import pytest
from hypothesis import given
from hypothesis import strategies as st

from replay_server.ingest.liveness import (
    EXPIRY_SECONDS,
    MOST_LEFT_LISTED,
    MOST_PRESENT,
    USUAL_LEFT_LISTED,
    Departure,
    Liveness,
)
from tests.unit.replay_server.samples import header

NONE = []


@pytest.fixture
def liveness():
    return Liveness(silence_seconds=10)


def test_a_writer_dies_once_when_its_silence_passes_the_limit(liveness):
    liveness.record_message(header(stats={"rate": 2.0}), now=5)
    assert liveness.check_timeouts(now=15) == NONE
    assert liveness.status(1).alive
    assert liveness.check_timeouts(now=15.5) == [Departure(1, "test", 10.5, was_alive=True)]
    assert liveness.check_timeouts(now=16) == NONE
    status = liveness.status(1)
    assert (status.alive, status.silent_seconds, status.stats) == (False, 11, {})


@given(turns=st.lists(st.tuples(st.integers(0, 2), st.integers(0, 12)), max_size=30))
def test_a_writer_is_alive_exactly_while_its_last_message_is_recent(turns):
    liveness = Liveness(silence_seconds=10)
    now = 0
    last_message_at = {}
    for writer, pause in turns:
        liveness.record_message(header(writer=writer), now)
        last_message_at[writer] = now
        now += pause
        liveness.check_timeouts(now)
        for known, sent_at in last_message_at.items():
            assert liveness.status(known).alive == (now - sent_at <= 10)


def test_a_dead_writer_stays_listed_until_it_expires(liveness):
    liveness.record_message(header(), now=0)
    liveness.check_timeouts(now=11)
    assert liveness.check_timeouts(now=EXPIRY_SECONDS) == NONE
    assert liveness.listed_writers() == [1]
    liveness.check_timeouts(now=EXPIRY_SECONDS + 1)
    assert liveness.listed_writers() == []


@pytest.mark.parametrize("flag", ["closed", "imported"])
def test_a_writer_that_will_take_no_steps_is_listed_but_not_alive(liveness, flag):
    liveness.record_message(header(stats={"rate": 2.0}, **{flag: True}), now=0)
    assert liveness.listed_writers() == [1]
    assert not liveness.status(1).alive
    assert liveness.status(1).stats == {}
    assert not any(departure.was_alive for departure in liveness.check_timeouts(now=11))


def test_a_failed_writer_is_not_revived_by_later_messages(liveness):
    liveness.record_message(header(), now=0)
    liveness.mark_failed(1, "bad rows")
    assert not liveness.status(1).alive
    liveness.record_message(header(), now=1)
    assert not liveness.status(1).alive
    assert liveness.status(1).problem == "bad rows"


def test_stats_last_until_newer_ones_come(liveness):
    liveness.record_message(header(stats={"rate": 2.0}), now=0)
    liveness.record_message(header(), now=1)
    assert liveness.status(1).stats == {"rate": 2.0}
    liveness.record_message(header(stats={"rate": 3.0}), now=2)
    assert liveness.status(1).stats == {"rate": 3.0}


def test_a_writer_cannot_fill_the_state_with_figures_or_with_its_problem(liveness):
    stats = {"x" * 1000: 0.0} | {str(number): 0.0 for number in range(1000)}
    liveness.record_message(header(stats=stats), now=0)
    assert list(liveness.status(1).stats) == [str(number) for number in range(64)]
    liveness.mark_failed(1, "x" * 10**6)
    assert len(liveness.status(1).problem) == 1000


@pytest.mark.parametrize(
    ("asks_again", "problem", "seconds"), [(True, None, 0.5), (False, None, 60), (True, "x", 3600)]
)
def test_among_many_that_closed_a_writer_is_listed_while_it_may_need_to_be(
    liveness, asks_again, problem, seconds
):
    for writer in range(1 + USUAL_LEFT_LISTED):
        liveness.record_message(header(writer=writer, closed=True, asks_again=asks_again), now=0)
    if problem:
        liveness.mark_failed(0, problem)
    liveness.check_timeouts(now=seconds)
    assert 0 in liveness.listed_writers()
    liveness.check_timeouts(now=seconds + 0.1)
    assert 0 not in liveness.listed_writers()


def test_the_list_is_bounded_however_fast_writers_come(liveness):
    for writer in range(10_000):
        liveness.record_message(header(writer=writer), now=0)
    liveness.check_timeouts(now=0)
    assert len(liveness.listed_writers()) == MOST_PRESENT + MOST_LEFT_LISTED
    liveness.check_timeouts(now=11)
    assert len(liveness.listed_writers()) == USUAL_LEFT_LISTED


def test_a_restored_writer_is_listed_unless_it_had_closed_and_is_not_alive(liveness):
    for restored in (header(writer=1), header(writer=2), header(writer=2, closed=True)):
        liveness.record_restored(restored, now=0)
    assert liveness.listed_writers() == [1]
    assert not liveness.status(1).alive
