"""The actor's loop: choose actions, step the environments and write the rows to replay."""

import contextlib
import logging
import os
import socket
import time

import numpy as np

from sluice_client.errors import Interrupted, SluiceError, WaitTimeout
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
from sluice_core.processes.stopping import StopRequest

from . import placement
from .env_batch import EnvBatch
from .learner_feed import LearnerFeed
from .placement import ShardMonitor
from .watchdog import make_watchdog

_log = logging.getLogger("sluice")

_CLOSE_SECONDS = 15.0  # For all the writers together.
_DELIVERY_POLL_SECONDS = 0.05
# A longer wait for the learner is logged.
_QUIET_START_SECONDS = 30.0
_QUIET_GRANT_SECONDS = 60.0
# Many actors that all asked at once would keep the server from the work that they wait on.
_POLL_SECONDS_PER_ACTOR = 0.001


class Actor:
    """Collects experience from one batch of environments, as far as the learner allows.

    The learner paces each actor with a *grant*, the number of steps that it may have taken. Replay
    may be spread over several servers, the *shards*. The actor writes to one at a time, and starts
    with a new writer and new environments each time that it moves.

    Threads: `collect` must run in the main thread, which owns everything here. A metrics thread
    may call `figures`, and the outbox's thread reads the stopwatch and the policy's version. The
    watchdog's thread closes the writers only when the main thread is stuck for good.
    """

    def __init__(self, task: Task, shards: Shards, stop: StopRequest) -> None:
        self._task = task
        self._config = task.config
        self._shards = shards
        self._stop = stop
        self._has_one_server = len(shards.connections) == 1
        self._feed = LearnerFeed(task, stop)
        self._stopwatch = Stopwatch("waiting", "policy", "environment", "flush")
        self._watchdog = make_watchdog(task.env, stop, self._close_writers)
        self._grant_waits = WaitEstimator()
        self._writers: list[RowWriter] = []  # Only the last one takes new rows.

    def figures(self) -> list[figures.Figure]:
        """Returns the actor's metrics, or none before it has begun to write."""
        if not self._writers:
            return []
        steps = sum(writer.steps for writer in self._writers)
        return figures.of_actor({**self._writers[-1].stats(), "steps": steps})

    def collect(self) -> None:
        """Collects until the learner is done. However it ends, it first flushes what it has.

        Raises:
            Interrupted: `stop` was set.
            SluiceError: The learner or the environment has failed, or no server answers.
        """
        try:
            with self._watchdog.running():
                next_shard = None
                while not self._feed.done:
                    shard = next_shard or self._choose_shard()
                    next_shard = self._collect_on(shard)
        finally:
            if self._stop.is_set():
                self._deliver_until_stop_is_confirmed()
            self._close_writers()

    def _choose_shard(self) -> Connection:
        timeout_seconds = self._config.connect_timeout_seconds
        return placement.choose_shard(self._shards, timeout_seconds, self._stop)

    def _collect_on(self, shard: Connection) -> Connection | None:
        """Writes to one shard until the run is done, the shard is down or another is better.

        Returns the better shard, if that was the reason.
        """
        better_shard = None
        timeout_seconds = placement.shard_timeout_seconds(self._config, self._shards)
        try:
            self._feed.follow(shard, timeout_seconds)
            writer = self._open_writer(shard.address, timeout_seconds)
            self._writers.append(writer)
            with ShardMonitor(self._shards, shard, writer.id, timeout_seconds) as monitor:
                self._act_and_write(writer, monitor)
            better_shard = monitor.better_shard
        except WaitTimeout:
            if self._has_one_server:
                raise
            _log.warning(
                "The shard at %s does not answer. Moving to another, and keeping what it "
                "has not saved until it is back.",
                shard.address,
            )
        for writer in self._writers:
            writer.finish()
        return better_shard

    def _open_writer(self, address: str, timeout_seconds: float) -> RowWriter:
        compatibility = CompatibilityCheck(
            address,
            settings.of_every_role(self._config),
            self._task.layout,
            is_shard=not self._has_one_server,
        )
        # With several shards, the actor gives up on one that stalls, but its writer does not: it
        # keeps its messages until that shard is back.
        writer = RowWriter(
            address,
            self._task.layout,
            self._config.actors.envs_per_actor,
            flush_interval=self._config.actors.flush_interval,
            timeout_seconds=timeout_seconds if self._has_one_server else None,
            stall_seconds=None if self._has_one_server else timeout_seconds,
            compatibility=compatibility,
            stop=self._stop,
            stats=self._stats,
        )
        writer.start()  # The learner grants steps only to actors that the server lists.
        return writer

    def _stats(self) -> dict[str, float]:
        return {"policy_version": self._feed.policy_version, **self._stopwatch.read()}

    def _act_and_write(self, writer: RowWriter, monitor: ShardMonitor) -> None:
        """The main loop. It returns when the learner is done, or the actor should change shard."""
        feed = self._feed
        stopwatch = self._stopwatch
        grant = self._await_grant(writer, monitor, steps_taken=0)
        if grant is None or feed.state is None:
            return
        writer.name = f"actor {grant.number} (process {os.getpid()} on {socket.gethostname()})"
        # With this key, actors differ from each other, and a resumed run gets new random streams.
        spawn_key = (feed.state.start, grant.number)
        seeds = np.random.SeedSequence(self._config.seed, spawn_key=spawn_key)
        env_seeds, noise_seeds = seeds.spawn(2)
        rng = np.random.default_rng(noise_seeds)
        with EnvBatch(self._task, env_seeds, writer.name, self._watchdog, feed.stage) as envs:
            while grant is not None:
                stopwatch.switch("policy")
                policy_columns = feed.policy.act(envs.observations, rng, grant.rank)
                for name, values in policy_columns.items():
                    envs.columns[name][:] = values
                envs.columns["policy_version"][:] = feed.policy_version

                stopwatch.switch("environment")
                episodes = envs.step(envs.columns, max_steps=grant.steps - envs.steps)
                feed.policy.advance(envs.kinds, envs.columns["reward"])

                stopwatch.switch("flush")
                writer.append(envs.kinds, envs.columns.values(), episodes)

                if envs.steps >= grant.steps or feed.stale or self._stop.is_set():
                    grant = self._await_grant(writer, monitor, envs.steps)

    def _await_grant(
        self, writer: RowWriter, monitor: ShardMonitor, steps_taken: int
    ) -> Grant | None:
        """Refreshes the policy, and blocks until the learner grants more than `steps_taken`.

        Returns None instead when the learner is done, or the actor should change shard.
        """
        self._stopwatch.switch("waiting")
        wait = self._begin_wait_for_learner(steps_taken)
        wait.check()
        has_paused = False
        while True:
            self._feed.refresh()
            if self._feed.done or monitor.better_shard is not None:
                return None
            grants = {} if self._feed.state is None else self._feed.state.grants
            grant = grants.get(writer.id)
            if grant is not None and grant.steps > steps_taken:
                if has_paused:
                    self._grant_waits.record(wait)
                return grant
            writer.make_available(wait=False)  # The learner may be waiting for these very rows.
            wait.pause(self._min_poll_seconds(len(grants)), self._grant_waits.seconds)
            has_paused = True

    def _begin_wait_for_learner(self, steps_taken: int) -> Wait:
        if steps_taken:
            what = "the learner to allow more steps"
            return Wait(what, stop=self._stop, quiet_seconds=_QUIET_GRANT_SECONDS)
        return Wait("the learner to start", stop=self._stop, quiet_seconds=_QUIET_START_SECONDS)

    def _min_poll_seconds(self, actor_count: int) -> float:
        """The shortest pause between two requests for a grant."""
        seconds = _POLL_SECONDS_PER_ACTOR * actor_count
        if self._config.rollout_steps:
            return seconds
        # An off-policy learner grants steps well before it needs them, so an actor that hears of a
        # grant late does not hold it up.
        return max(seconds, self._grant_waits.seconds / 2)

    def _deliver_until_stop_is_confirmed(self) -> None:
        """Flushes, and keeps what is not saved for as long as the supervisor lets this actor live.

        A supervisor that is restarting the server confirms a stop only when that is back, which
        can take much longer than `_close_writers` waits.
        """
        for writer in self._writers:
            # `unsaved_flushes` does not count the closing message, so the last rows go before it.
            with contextlib.suppress(Interrupted, SluiceError):
                writer.make_available(wait=False)
            writer.finish()
        deadline = time.monotonic() + self._config.connect_timeout_seconds
        while any(writer.unsaved_flushes for writer in self._writers):
            if self._stop.confirmed.wait(_DELIVERY_POLL_SECONDS) or time.monotonic() > deadline:
                return

    def _close_writers(self) -> None:
        """Gives the servers a limited time to save what the writers hold, the newest first."""
        deadline = time.monotonic() + _CLOSE_SECONDS
        for writer in reversed(self._writers):
            seconds_left = round(deadline - time.monotonic())
            try:
                writer.close(max(seconds_left, 1))
            except SluiceError as error:
                unsaved = writer.unsaved_flushes
                if unsaved:
                    _log.warning("%d flushes may not have been saved. %s", unsaved, error)
