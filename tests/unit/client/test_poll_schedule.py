import pytest

from sluice_client.writing.poll_schedule import PollSchedule

NOW = 100.0


def just_polled(writers=1, waited_seconds=None):
    schedule = PollSchedule()
    schedule.writers = writers
    if waited_seconds is not None:
        schedule.waiting_since = NOW - waited_seconds
    schedule.record_poll(NOW, NOW)
    schedule.record_tick(NOW)
    schedule.record_send(NOW)
    return schedule


@pytest.mark.parametrize(
    ("waited_seconds", "pause"), [(None, 0.25), (0.0, 0.001), (0.08, 0.02), (60.0, 0.1)]
)
def test_polls_come_faster_for_a_caller_that_waits_and_slow_down_as_it_does(waited_seconds, pause):
    schedule = just_polled(waited_seconds=waited_seconds)
    assert schedule.seconds_until_poll(NOW) == pytest.approx(pause)
    assert schedule.seconds_until_poll_or_tick(NOW) == pytest.approx(pause)


@pytest.mark.parametrize(("writers", "pause"), [(8, 0.001), (9, 0.225), (40, 1.0), (1000, 2.0)])
def test_more_than_eight_writers_share_forty_polls_a_second(writers, pause):
    schedule = just_polled(writers, waited_seconds=0.0)
    assert schedule.seconds_until_poll(NOW) == pytest.approx(pause)


def test_ticks_keep_their_pace_however_rare_the_polls_are():
    assert just_polled(writers=1000).seconds_until_poll_or_tick(NOW) == 0.25


def test_a_poll_can_be_made_due_at_once():
    schedule = just_polled()
    schedule.poll_at_once()
    assert schedule.seconds_until_poll(NOW) <= 0


@pytest.mark.parametrize(("writers", "in_flight"), [(1, 32), (8, 32), (16, 16), (1000, 2)])
def test_writers_share_256_messages_in_flight(writers, in_flight):
    assert just_polled(writers).max_in_flight == in_flight


@pytest.mark.parametrize(("writers", "quiet_seconds"), [(1, 0.5), (30, 0.75), (1000, 1.0)])
def test_a_heartbeat_is_due_within_a_second_of_the_last_message(writers, quiet_seconds):
    schedule = just_polled(writers)
    assert not schedule.is_heartbeat_due(NOW + quiet_seconds - 0.01)
    assert schedule.is_heartbeat_due(NOW + quiet_seconds)


def test_the_round_trip_is_the_quickest_of_the_last_five_polls():
    schedule = PollSchedule()
    estimates = []
    for seconds in [1, 5, 4, 3, 6, 7]:
        schedule.record_poll(NOW, NOW + seconds)
        estimates.append(schedule.round_trip_seconds)
    assert estimates == [0, 0, 0, 0, 1, 3]


@pytest.mark.parametrize(
    ("writers", "under_way_mib", "has_room"),
    [(1, 64, True), (1, 65, False), (2, 1, False), (1000, 0, True)],
)
def test_writers_share_the_room_for_large_messages_and_each_may_send_one(
    writers, under_way_mib, has_room
):
    assert just_polled(writers).has_room_for(64 << 20, under_way_mib << 20) == has_room


def test_a_large_message_that_is_held_back_makes_polls_as_frequent_as_a_waiting_caller_does():
    schedule = just_polled()
    schedule.held_since = NOW - 0.08
    assert schedule.seconds_until_poll(NOW) == pytest.approx(0.02)
