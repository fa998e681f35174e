"""The actor's loop: act, step and write, as far as the learner grants."""

import logging
import os
import socket
import threading
import time

import numpy as np

from sluice_client.errors import SluiceError, WaitTimeout
from sluice_client.network.compatibility import CompatibilityCheck
from sluice_client.network.connection import Connection
from sluice_client.network.shards import Shards
from sluice_client.waiting import Wait, WaitEstimator
from sluice_client.wire.state import Grant
from sluice_client.writing.row_writer import RowWriter
from sluice_core.config import settings
from sluice_core.envs.task import Task
from sluice_core.monitoring import figures
from sluice_core.monitoring.stopwatch import Stopwatch

from . import placement
from .env_batch import EnvBatch
from .learner_feed import LearnerFeed
from .watchdog import Watchdog

_log = logging.getLogger("sluice")

_CLOSE_SECONDS = 15.0


class Actor:
    def __init__(self, task: Task, shards: Shards, stop: threading.Event) -> None:
        self._task, self._config, self._shards, self._stop = task, task.config, shards, stop
        self._feed = LearnerFeed(task, stop)
        self._stopwatch = Stopwatch("waiting", "policy", "environment", "flush")
        self._watchdog = Watchdog(task.env.step_timeout_seconds, self._close_writers)
        self._rhythm = WaitEstimator()  # Of the waits for a grant.
        self._writers: list[RowWriter] = []  # One for each stay on a shard.

    def figures(self) -> list[figures.Figure]:
        if not self._writers:
            return []
        steps = sum(writer.steps for writer in self._writers)
        return figures.of_actor({**self._writers[-1].stats(), "steps": steps})

    def collect(self) -> None:
        """Returns when the learner is done. Raises `Interrupted`, after flushing, when stopped."""
        try:
            with self._watchdog.running():
                better = None
                while not self._feed.done:
                    better = self._stay(better or self._choose_shard())
        finally:
            self._close_writers()

    def _choose_shard(self) -> Connection:
        return placement.choose(self._shards, self._config.connect_timeout_seconds, self._stop)

    def _stay(self, home: Connection) -> Connection | None:
        """Writes to one shard until the run is done, the shard is down or there is a better one."""
        better = None
        config, alone = self._config, len(self._shards.connections) == 1
        patience = placement.patience_seconds(config, self._shards)
        try:
            self._feed.follow(home, patience)
            writer = RowWriter(
                home.address,
                self._task.layout,
                config.actors.envs_per_actor,
                flush_interval=config.actors.flush_interval,
                timeout_seconds=patience if alone else None,
                stall_seconds=None if alone else patience,
                compatibility=CompatibilityCheck(
                    home.address,
                    settings.of_every_role(config),
                    self._task.layout,
                    is_shard=not alone,
                ),
                stop=self._stop,
                stats=lambda: (
                    {"policy_version": self._feed.policy_version} | self._stopwatch.read()
                ),
            )
            self._writers.append(writer)
            with placement.Scout(self._shards, home, writer.id, patience) as scout:
                self._run(writer, scout)
            better = scout.better
        except WaitTimeout:
            if alone:
                raise
            _log.warning("The shard at %s does not answer. Moving to another, and keeping what it "
                         "has not saved until it is back.", home.address)  # fmt: skip
        for writer in self._writers:
            writer.finish()
        return better

    def _run(self, writer: RowWriter, scout: placement.Scout) -> None:
        feed, switch = self._feed, self._stopwatch.switch
        grant = self._await_grant(writer, 0, scout)
        if grant is None or feed.state is None:
            return
        writer.name = f"actor {grant.number} (process {os.getpid()} on {socket.gethostname()})"
        key = (feed.state.start, grant.number)
        env_seeds, noise_seeds = np.random.SeedSequence(self._config.seed, spawn_key=key).spawn(2)
        rng = np.random.default_rng(noise_seeds)
        with EnvBatch(self._task, env_seeds, writer.name, self._watchdog, feed.stage) as envs:
            while grant is not None:
                switch("policy")
                for name, decided in feed.policy.act(envs.observations, rng, grant.rank).items():
                    envs.columns[name][:] = decided
                envs.columns["policy_version"][:] = feed.policy_version
                switch("environment")
                episodes = envs.step(envs.columns["action"], grant.steps - envs.steps)
                feed.policy.advance(envs.kinds, envs.columns["reward"])
                switch("flush")
                writer.append(envs.kinds, envs.columns.values(), episodes)
                if envs.steps >= grant.steps or feed.stale or self._stop.is_set():
                    grant = self._await_grant(writer, envs.steps, scout)

    def _await_grant(self, writer: RowWriter, steps: int, scout: placement.Scout) -> Grant | None:
        """A grant that allows more than `steps`, or None once the stay is over."""
        self._stopwatch.switch("waiting")
        what = "the learner to allow more steps" if steps else "the learner to start"
        wait = Wait(what, stop=self._stop, quiet_seconds=60.0 if steps else 30.0)
        wait.check()
        has_paused = False
        while True:
            self._feed.refresh()
            if self._feed.done or scout.better is not None:
                return None
            grants = {} if self._feed.state is None else self._feed.state.grants
            if (grant := grants.get(writer.id)) is not None and grant.steps > steps:
                if has_paused:
                    self._rhythm.record(wait)
                return grant
            writer.make_available(wait=False)
            # Many actors that all asked at once would keep the server from the work they wait on.
            least_seconds = 0.001 * len(grants)
            if not self._task.config.rollout_steps:  # Off-policy, actors are rounds ahead.
                least_seconds = max(least_seconds, self._rhythm.seconds / 2)
            wait.pause(least_seconds, self._rhythm.seconds)
            has_paused = True

    def _close_writers(self) -> None:
        deadline = time.monotonic() + _CLOSE_SECONDS
        for writer in reversed(self._writers):
            try:
                writer.close(max(round(deadline - time.monotonic()), 1))
            except SluiceError as error:
                if writer.unsaved_flushes:
                    _log.warning("%d flushes may not have been saved. %s",
                                 writer.unsaved_flushes, error)  # fmt: skip
