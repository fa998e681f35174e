"""Actors that run a trained policy and report returns, and write nothing."""

import threading
from collections.abc import Callable, Generator

import numpy as np

from sluice_client.errors import Interrupted, WaitTimeout
from sluice_client.network.shards import Shards
from sluice_client.waiting import Wait
from sluice_client.wire.message import Episode
from sluice_core.envs.task import Task
from sluice_core.policies.policy import Policy

from . import placement
from .env_batch import EnvBatch
from .learner_feed import LearnerFeed
from .watchdog import Watchdog

_SEED_KEY = 1 << 40  # Training's streams are keyed by a count of starts, which stays below this.


def episodes(
    task: Task, policy: Policy, stop: threading.Event, go_on: Callable[[], bool] = lambda: True
) -> Generator[Episode, None, None]:
    """Takes the likeliest actions, at the curriculum's last stage, for as long as `go_on`."""
    seeds = np.random.SeedSequence(task.config.seed, spawn_key=(_SEED_KEY,))
    watchdog = Watchdog(task.env.step_timeout_seconds, before_exit=lambda: None)
    name, stage = "the inference actor", len(task.env.randomize.curriculum)
    with watchdog.running(), EnvBatch(task, seeds, name, watchdog, lambda: stage) as envs:
        while go_on():
            if stop.is_set():
                raise Interrupted
            ended = envs.step(policy.act(envs.observations, rng=None)["action"])
            policy.advance(envs.kinds, envs.columns["reward"])
            yield from ended


def live_episodes(
    task: Task, shards: Shards, stop: threading.Event
) -> Generator[Episode, None, None]:
    """Those of the learner's newest policy, until the learner is done."""
    feed, config, alone = LearnerFeed(task, stop), task.config, len(shards.connections) == 1

    def go_on() -> bool:
        if feed.stale:
            wait = Wait("the learner to publish a policy", stop=stop)
            feed.refresh()
            while feed.policy_version < 0 and not feed.done:
                wait.pause()
                feed.refresh()
        return not feed.done

    patience = placement.patience_seconds(config, shards)
    while not feed.done:
        home = placement.choose(shards, config.connect_timeout_seconds, stop)
        try:
            feed.follow(home, patience)
            yield from episodes(task, feed.policy, stop, go_on)
        except WaitTimeout:
            if alone:
                raise
