"""Runs a trained policy and reports its episodes, without writing anything to replay."""

import threading
from collections.abc import Callable, Generator

import numpy as np

from sluice_client.errors import WaitTimeout
from sluice_client.network.shards import Shards
from sluice_client.waiting import Wait
from sluice_client.wire.message import Episode
from sluice_core.envs.task import Task
from sluice_core.policies.policy import Policy
from sluice_core.processes.stopping import StopRequest

from . import placement
from .env_batch import EnvBatch
from .learner_feed import LearnerFeed
from .watchdog import make_watchdog

# Training keys its random streams by the count of the learner's starts, which stays below this.
_SEED_KEY = 1 << 40


def episodes(
    task: Task,
    policy: Policy,
    stop: StopRequest,
    should_continue: Callable[[], bool] = lambda: True,
) -> Generator[Episode, None, None]:
    """Yields episodes in which the policy takes its likeliest actions.

    The environments are at the last stage of their curriculum. `should_continue` is asked before
    every step. Raises `Interrupted` once `stop` is set.
    """
    seeds = np.random.SeedSequence(task.config.seed, spawn_key=(_SEED_KEY,))
    watchdog = make_watchdog(task.env, stop, before_exit=lambda: None)
    name = "the inference actor"
    last_stage = len(task.env.randomize.curriculum)
    with watchdog.running(), EnvBatch(task, seeds, name, watchdog, lambda: last_stage) as envs:
        wait = _episode_wait(stop)
        while should_continue():
            wait.check()
            actions = policy.act(envs.observations, rng=None)
            ended = envs.step(actions)
            policy.advance(envs.kinds, envs.columns["reward"])
            yield from ended
            if ended:
                wait = _episode_wait(stop)


def live_episodes(task: Task, shards: Shards, stop: StopRequest) -> Generator[Episode, None, None]:
    """Yields episodes of a running learner's newest policy, until that learner is done.

    It blocks until there is a policy. Raises `Interrupted` once `stop` is set, and `WaitTimeout`
    if no server answers.
    """
    feed = LearnerFeed(task, stop)

    def refresh_and_continue() -> bool:
        if feed.stale:
            _await_policy(feed, stop)
        return not feed.done

    timeout_seconds = placement.shard_timeout_seconds(task.config, shards)
    while not feed.done:
        shard = placement.choose_shard(shards, task.config.connect_timeout_seconds, stop)
        try:
            feed.follow(shard, timeout_seconds)
            yield from episodes(task, feed.policy, stop, refresh_and_continue)
        except WaitTimeout:
            if len(shards.connections) == 1:
                raise


def _episode_wait(stop: threading.Event) -> Wait:
    what = "an episode to end (env.max_episode_steps sets a limit)"
    return Wait(what, stop=stop, quiet_seconds=15.0)


def _await_policy(feed: LearnerFeed, stop: threading.Event) -> None:
    """Refreshes the feed, and blocks until it has a policy or the learner is done."""
    wait = Wait("the learner to publish a policy", stop=stop)
    feed.refresh()
    while not feed.has_policy and not feed.done:
        wait.pause()
        feed.refresh()
