import dataclasses

import numpy as np

from replay_server.ingest.episode_log import EpisodeLog
from sluice_client.wire import episodes
from sluice_client.wire.episodes import EpisodeEvent, EventKind
from sluice_client.wire.message import Episode
from tests.unit.replay_server.samples import decoded


def events_in(log):
    _, packed = log.latest()
    return list(episodes.unpack(packed))


def test_events_are_in_the_order_of_the_calls_and_carry_the_writers_results():
    log = EpisodeLog()
    log.live_envs = 6
    results = (
        Episode(env=1, total_reward=2.5, steps=1),
        Episode(env=0, total_reward=-1.0, steps=2, stage=3),
    )
    log.add(decoded("rsT", "sLr", writer=7, episodes=results))
    log.abandon(7)
    assert events_in(log) == [
        EpisodeEvent(EventKind.BEGAN, writer=7, env=0, live_envs=6),
        EpisodeEvent(EventKind.ENDED, writer=7, env=1, total_reward=2.5),
        EpisodeEvent(EventKind.ENDED, writer=7, env=0, total_reward=-1.0, stage=3),
        EpisodeEvent(EventKind.BEGAN, writer=7, env=1, live_envs=6),
        EpisodeEvent(EventKind.ABANDONED, writer=7),
    ]


def test_a_message_whose_results_do_not_match_its_rows_adds_nothing():
    log = EpisodeLog()
    log.add(decoded("rsT"))
    assert log.event_count == 0


def test_an_end_flag_that_lingers_in_an_idle_entry_ends_no_episode():
    message = decoded("T.", episodes=(Episode(env=0, total_reward=1.0, steps=1),))
    columns = message.columns | {"terminated": np.ones((2, 1), bool)}
    log = EpisodeLog()
    log.add(dataclasses.replace(message, columns=columns))
    assert [event.kind for event in events_in(log)] == [EventKind.ENDED]


def test_every_event_is_given_out_once_before_it_is_dropped():
    log = EpisodeLog()
    for writer in range(5000):
        log.abandon(writer)
    assert [event.writer for event in events_in(log)] == list(range(5000))


def test_only_the_latest_events_are_kept_and_they_keep_their_numbers():
    log = EpisodeLog()
    for writer in range(5000):
        log.abandon(writer)
    log.latest()
    first_event, _ = log.latest()
    assert (first_event, log.event_count) == (5000 - 4096, 5000)
    assert [event.writer for event in events_in(log)] == list(range(first_event, 5000))


def test_more_events_are_kept_for_many_environments():
    log = EpisodeLog()
    log.live_envs = 150
    for writer in range(5000):
        log.abandon(writer)
    log.latest()
    assert len(events_in(log)) == 32 * 150


def test_metrics_are_kept_under_the_number_of_their_event_for_as_long_as_it_is():
    log = EpisodeLog()
    scored = Episode(env=0, total_reward=1.0, steps=1, metrics={"success_rate": 1.0})
    log.add(decoded("rTrT", episodes=(Episode(env=0, total_reward=1.0, steps=1), scored)))
    log.latest()
    assert log.metrics == {3: {"success_rate": 1.0}}
    for _ in range(4096):
        log.abandon(7)
    log.latest()
    assert log.metrics == {}
