"""Actors that run a trained policy and report returns, and write nothing."""

import itertools
import threading
from collections.abc import Generator, Iterator

import numpy as np

from sluice_core.connection import Connection
from sluice_core.environments import Task
from sluice_core.errors import Interrupted
from sluice_core.message import Episode
from sluice_core.policy import Policy
from sluice_core.waiting import Wait

from .collect import connect
from .env_batch import EnvBatch
from .learner_feed import LearnerFeed
from .watchdog import Watchdog

_SEED_KEY = 1 << 40  # Training's streams are keyed by a count of starts, which stays below this.


def episodes(
    task: Task, policies: Iterator[Policy], stop: threading.Event
) -> Generator[Episode, None, None]:
    """Takes the likeliest action of the next policy at each call, until there are no more."""
    seeds = np.random.SeedSequence(task.config.seed, spawn_key=(_SEED_KEY,))
    watchdog = Watchdog(task.env.step_timeout_seconds, before_exit=lambda: None)
    with watchdog.running(), EnvBatch(task, seeds, "the inference actor", watchdog) as envs:
        for policy in policies:
            if stop.is_set():
                raise Interrupted
            yield from envs.step(policy.act(envs.observations, rng=None)["action"])


def fixed(model: bytes) -> Iterator[Policy]:
    return itertools.repeat(Policy(model))


def published(task: Task, address: str, stop: threading.Event) -> Iterator[Policy]:
    """The learner's newest policy, again and again, until the learner is done."""
    with Connection(address) as connection:
        feed = connect(task, connection, stop)
        while not feed.done:
            _await_policy(feed, stop)
            if feed.policy is not None:
                yield feed.policy


def _await_policy(feed: LearnerFeed, stop: threading.Event) -> None:
    if feed.stale:
        wait = Wait("the learner to publish a policy", stop=stop)
        feed.refresh()
        while feed.policy is None and not feed.done:
            wait.pause()
            feed.refresh()
