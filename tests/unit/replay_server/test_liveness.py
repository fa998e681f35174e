import pytest
from hypothesis import given
from hypothesis import strategies as st

from replay_server.ingest.liveness import EXPIRY_SECONDS, Liveness, Timeouts
from tests.unit.replay_server.samples import header

NONE = Timeouts(died=[], expired=[])


@pytest.fixture
def liveness():
    return Liveness(silence_seconds=10)


def test_a_writer_dies_once_when_its_silence_passes_the_limit(liveness):
    liveness.record_message(header(stats={"rate": 2.0}), now=5)
    assert liveness.check_timeouts(now=15) == NONE
    assert liveness.status(1).alive
    assert liveness.check_timeouts(now=15.5) == Timeouts(died=[1], expired=[])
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
    assert liveness.check_timeouts(now=EXPIRY_SECONDS + 1) == Timeouts(died=[], expired=[1])
    assert liveness.listed_writers() == []


@pytest.mark.parametrize("flag", ["closed", "imported"])
def test_a_writer_that_will_take_no_steps_is_listed_but_not_alive(liveness, flag):
    liveness.record_message(header(stats={"rate": 2.0}, **{flag: True}), now=0)
    assert liveness.listed_writers() == [1]
    assert not liveness.status(1).alive
    assert liveness.status(1).stats == {}
    assert liveness.check_timeouts(now=11) == NONE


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


def test_a_restored_writer_is_listed_unless_it_had_closed_and_is_not_alive(liveness):
    for restored in (header(writer=1), header(writer=2), header(writer=2, closed=True)):
        liveness.record_restored(restored, now=0)
    assert liveness.listed_writers() == [1]
    assert not liveness.status(1).alive
