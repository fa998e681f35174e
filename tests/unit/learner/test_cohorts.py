import collections
import heapq
from random import Random
from typing import NamedTuple

import numpy as np
import pytest

from learner.progress import cohorts as cohorts_module
from learner.progress import curve
from learner.progress.cohorts import CohortTracker
from learner.progress.counters import Progress
from sluice_client.wire.episodes import EpisodeEvent, EventKind


class Point(NamedTuple):
    call: int
    curve: float
    plain_mean: float  # Of the latest 20 episodes to end.


def began(writer, live_envs=1):
    return EpisodeEvent(EventKind.BEGAN, writer, live_envs=live_envs)


def ended(writer, total_reward, stage=0):
    return EpisodeEvent(EventKind.ENDED, writer, total_reward=total_reward, stage=stage)


def four_episodes(writer, total_reward):
    return [began(writer), ended(writer, total_reward)] * 4


def summaries(tracker, events):
    """The size and the mean return of each cohort that these events complete."""
    cohorts = [cohort for event in events for cohort in tracker.add(event)]
    return [(cohort.episodes, cohort.mean_return) for cohort in cohorts]


def collect(random, envs, calls, progress, latest):
    """Plays episodes that return their length, 20 or 500, and yields a point when one ends."""
    tracker = CohortTracker()
    ends = [(0, env, None) for env in range(envs)]
    while (now := ends[0][0]) <= calls:
        _, env, total = heapq.heappop(ends)
        cohorts = []
        if total is not None:
            cohorts += tracker.add(ended(env, total))
            latest.append(total)
        cohorts += tracker.add(began(env, envs))
        length = random.choice([20, 500])
        heapq.heappush(ends, (now + length, env, length))
        for cohort in cohorts:
            curve.add(progress, cohort)
        if total is not None:
            yield Point(now, curve.mean_return(progress), sum(latest) / len(latest))


def test_the_curve_has_no_dip_after_a_resume_with_16_environments_where_a_plain_mean_has():
    calls = (100, 499, 600, 1100)
    seen = []
    for seed in range(200):
        random = Random(seed)
        progress = Progress()
        latest = collections.deque(maxlen=20)
        *_, at_the_stop = collect(random, 2, 4000, progress, latest)
        points = [at_the_stop._replace(call=0), *collect(random, 16, calls[-1], progress, latest)]
        seen.append([last_by(call, points) for call in calls])
    _, ours, plain = np.mean(seen, axis=0).T
    assert ours == pytest.approx(260, abs=12)  # About three standard errors.
    assert plain[0] < 100


def last_by(call, points):
    return next(point for point in reversed(points) if point.call <= call)


def test_an_actor_that_leaves_takes_its_short_episodes_out_with_its_long_one():
    tracker = CohortTracker()
    of_the_first = [began(1), ended(1, 20), began(1)]
    of_the_second = [began(2), ended(2, 500), began(2), ended(2, 20)]
    assert not summaries(tracker, of_the_first + of_the_second)
    assert summaries(tracker, [EpisodeEvent(EventKind.ABANDONED, writer=1)]) == [(2, 260)]


@pytest.mark.parametrize(("live_envs", "size"), [(1, 4), (6, 6)])
def test_a_cohort_has_an_episode_for_each_live_environment_and_at_least_four(live_envs, size):
    events = [began(1, live_envs), ended(1, 7)] * 7
    assert summaries(CohortTracker(), events) == [(size, 7)]


def test_a_later_cohort_waits_for_an_earlier_one_with_a_long_episode():
    tracker = CohortTracker()
    short_episodes = [began(2), ended(2, 0)] * 7
    assert not summaries(tracker, [began(1), *short_episodes])
    assert summaries(tracker, [ended(1, 100)]) == [(4, 25), (4, 0)]


def test_an_episode_that_was_not_seen_to_begin_is_left_out():
    assert summaries(CohortTracker(), [began(1), ended(2, 99), *four_episodes(1, 5)]) == [(3, 5)]


def test_a_cohort_is_of_the_earliest_stage_that_one_of_its_episodes_was_in():
    tracker = CohortTracker()
    for stage in (2, 1, 2, 2):
        tracker.add(began(1))
        cohorts = tracker.add(ended(1, 0, stage))
    assert [cohort.stage for cohort in cohorts] == [1]


def test_a_cohort_whose_episode_never_ends_is_given_up_in_the_end(monkeypatch):
    monkeypatch.setattr(cohorts_module, "_MOST_EPISODES_HELD_UP", 8)
    tracker = CohortTracker()
    stuck_cohort = [began(1), *[began(2), ended(2, 0)] * 3]
    assert not summaries(tracker, stuck_cohort + four_episodes(2, 1) + four_episodes(2, 2))
    assert summaries(tracker, [began(2)]) == [(4, 1), (4, 2)]
