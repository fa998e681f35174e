import collections
import heapq

import numpy as np
import pytest

from learner.progress import curve
from learner.progress.cohorts import CohortTracker
from learner.progress.counters import Progress
from sluice_client.wire.episodes import EpisodeEvent, EventKind


def began(writer, live_envs):
    return EpisodeEvent(EventKind.BEGAN, writer, live_envs=live_envs)


def ended(writer, total_reward):
    return EpisodeEvent(EventKind.ENDED, writer, total_reward=total_reward)


def collect(rng, envs, calls, progress, latest):
    """Yields the curve and the plain mean after each call on which an episode ends."""
    tracker = CohortTracker()
    ends = [(0, env, None) for env in range(envs)]
    while (now := ends[0][0]) <= calls:
        _, env, total = heapq.heappop(ends)
        cohorts = []
        if total is not None:
            cohorts += tracker.add(ended(env, total))
            latest.append(total)
        cohorts += tracker.add(began(env, envs))
        length = int(rng.choice([20, 500]))
        heapq.heappush(ends, (now + length, env, length))
        for cohort in cohorts:
            curve.add(progress, cohort)
        if total is not None:
            yield now, curve.mean_return(progress), np.mean(latest)


def test_the_curve_has_no_dip_after_a_resume_with_16_environments_where_a_plain_mean_has():
    times, seen = (100, 499, 600, 1100), []
    for seed in range(200):
        rng, progress, latest = (
            np.random.default_rng(seed),
            Progress(),
            collections.deque(maxlen=20),
        )
        before = list(collect(rng, 2, 4000, progress, latest))[-1]
        after = [(0, *before[1:]), *collect(rng, 16, times[-1], progress, latest)]
        seen.append([[p for p in after if p[0] <= time][-1][1:] for time in times])
    ours, plain = np.mean(seen, axis=0).T
    assert ours == pytest.approx(260, abs=12)  # About three standard errors.
    assert plain[0] < 100


def test_an_actor_that_leaves_takes_its_short_episodes_out_with_its_long_one():
    tracker = CohortTracker()
    cohorts = []
    for writer, total in ((1, 20), (1, None), (2, 500), (2, 20)):
        cohorts += tracker.add(began(writer, 2))
        if total is not None:
            cohorts += tracker.add(ended(writer, total))
    assert not cohorts
    cohorts = tracker.add(EpisodeEvent(EventKind.ABANDONED, writer=1))
    assert [(c.episodes, c.mean_return) for c in cohorts] == [(2, 260)]
