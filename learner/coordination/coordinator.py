"""The learner's link to the rest of a run: it watches the servers, and directs the actors."""

import contextlib
import dataclasses
import secrets
import threading
import time
from pathlib import Path
from typing import Any, Self

import msgspec

from sluice_client.errors import ConfigError, Interrupted, SluiceError, Unavailable
from sluice_client.network import control
from sluice_client.network.connection import Connection
from sluice_client.network.shards import Shards
from sluice_client.waiting import Wait
from sluice_client.wire import chunks
from sluice_client.wire.blocks import BlockFormat
from sluice_client.wire.state import (
    LearnerState,
    PolicyHeader,
    ServerState,
    WriterState,
    live_writers_of,
)
from sluice_client.wire.tables import POLICY
from sluice_core.envs.task import Task
from sluice_core.monitoring import figures
from sluice_core.monitoring.stopwatch import Stopwatch

from ..progress.counters import Progress
from ..progress.curve_feed import CurveFeed
from .announcement import Announcement, EndStatus
from .flush_history import FlushHistory
from .grants import GrantLedger
from .heartbeat import Heartbeat
from .publisher import Publisher
from .rivals import RivalDetector
from .server_watcher import ServerWatcher
from .step_counter import StepCounter
from .tuning_keeper import TuningKeeper

_LEARNER_ID_BITS = 62
_WAIT_FOR_ALL_ACTORS_SECONDS = 5.0


class Coordinator:
    """Gives a training loop the servers' states, and gives the actors its policy and grants.

    A loop gives each actor an *allowance*: how many steps it may take beyond those that it has
    delivered. What is published is a *grant*: the total that it may have taken since it started.
    The learner never talks to an actor directly: both write to small tables on the replay servers,
    and poll them.

    Making one blocks until a server is up, and raises `ConfigError` if that runs something else.

    The training thread owns it, and other threads may only call `figures` and set `stop`. It has
    two threads of its own: the publisher's makes every write to the servers, and the heartbeat's
    looks for a rival learner and asks the publisher to write again.

    Attributes:
        stop: Set to ask the learner to stop. Every wait then raises `Interrupted`.
        shards: The connections to the servers.
        stopwatch: Where the training thread's time goes.
    """

    def __init__(self, task: Task, address: str, stop: threading.Event) -> None:
        self.stop = stop
        self.stopwatch = Stopwatch("waiting", "training")
        self._config = task.config
        self._ledger = GrantLedger()
        self._step_counter = StepCounter(Progress())
        self._curve_feed: CurveFeed | None = None  # From `begin` on.
        # These two are there from `track_flush_intervals` on.
        self._tuning_keeper: TuningKeeper | None = None
        self._flush_history: FlushHistory | None = None
        learner_id = secrets.randbits(_LEARNER_ID_BITS)
        self._rivals = RivalDetector(learner_id)
        announcement = Announcement(learner_id, task.config.learner.max_steps)
        with contextlib.ExitStack() as stack:
            self.shards = Shards(address.split(","))
            self._watcher = ServerWatcher(self.shards, task, stop)
            self._publisher = Publisher(self.shards, announcement, self.stopwatch, stop)
            self._heartbeat = Heartbeat(self._beat)
            # They close in the reverse order. Closing the shards ends the calls that the threads
            # are blocked in, and the heartbeat needs the publisher to the last.
            stack.enter_context(self._publisher)
            stack.enter_context(self._heartbeat)
            stack.enter_context(self.shards)
            self.refresh()
            self._rivals.note_arrival(self._read_learner_state(), time.monotonic())
            self._parts = stack.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._parts.close()

    # Starting and ending a run.

    def refuse_rival(self) -> None:
        """Raises `ConfigError` if another learner is alive on the server.

        If the server holds the state of a running learner, this blocks for up to two seconds, to
        see whether that state still changes.
        """
        time.sleep(self._rivals.seconds_left_to_watch(time.monotonic()))
        self.refresh()
        if self._rivals.is_taken(self._read_learner_state()):
            raise self._rival_error()

    def begin(self, progress: Progress, start_number: int) -> None:
        """Counts steps and episodes into `progress` from here on, and starts the heartbeat.

        Args:
            progress: The run's counters, which are also published.
            start_number: How many learners ran on the run folder before this one.
        """
        self._announce(progress=progress, start_number=start_number)
        self._step_counter = StepCounter(progress)
        self._observe_steps()
        self._curve_feed = CurveFeed(progress, self.servers, control.read_episode_log)
        self._heartbeat.start()

    def track_flush_intervals(self, run_dir: Path) -> None:
        """From here on, keeps the run's tuning and its actors' flush intervals in the run folder.

        The servers are given the tuning that an earlier start has saved. Call it after `begin`.
        """
        configured = self._config.actors.flush_interval
        self._tuning_keeper = TuningKeeper(run_dir, configured, self.stop)
        self._flush_history = FlushHistory(run_dir, self._publisher.announcement.start_number)
        self._observe_flush_intervals(self.servers)

    def end(self, status: EndStatus) -> None:
        """Withdraws all grants, and tells the other roles how the run ended.

        If all servers are down, it gives up at once, except that for "done" it blocks for up to
        `connect_timeout_seconds`.
        """
        self._announce(status=status, grants={})
        wait = Wait(
            "the server to hear that the run is done",
            stop=self.stop,
            timeout_seconds=self._config.connect_timeout_seconds,
        )
        with contextlib.suppress(Interrupted, SluiceError):
            while not self._publisher.publish():
                if status != "done":
                    return
                wait.pause()
            # The run may have been tuned since the last refresh.
            states = self.shards.each(control.read_server)
            self._observe_flush_intervals({key: state for key, state in states.items() if state})

    # What the servers report, as of the last `refresh`.

    def refresh(self) -> None:
        """Reads each server's state, and publishes to any that lacks the policy.

        Blocks while all servers are down.

        Raises:
            Interrupted: A stop was requested.
            ConfigError: Another learner has taken the server, or a server runs something else.
            WaitTimeout: No server answered within `connect_timeout_seconds`.
        """
        if self.stop.is_set():
            raise Interrupted
        if self._rivals.must_give_way:
            raise self._rival_error()
        newly_serving = self._watcher.refresh()
        self._publisher.set_servers(self.servers, newly_serving)
        self._observe_steps()
        if self._curve_feed is not None:
            self._curve_feed.update(self.servers)
        self._observe_flush_intervals(self.servers)
        if not self._publisher.policy_is_published:
            self._publisher.publish()

    def await_actors(self) -> None:
        """Blocks until an actor is alive.

        Before the first grant, it also gives all of `actors.count` a few seconds to join, and to
        take the run's tuning.
        """
        wait = Wait("an actor to join", stop=self.stop, quiet_seconds=10.0)
        self.refresh()
        while not self.actors:
            wait.pause()
            self.refresh()
        if self.actor_numbers:
            return
        deadline = time.monotonic() + _WAIT_FOR_ALL_ACTORS_SECONDS
        while not self._are_all_actors_ready() and time.monotonic() < deadline:
            wait.pause()
            self.refresh()

    @property
    def servers(self) -> dict[Connection, ServerState]:
        """The state of each server that is serving."""
        return self._watcher.states

    @property
    def actors(self) -> dict[int, WriterState]:
        """The live actors on all servers, by their writers' ids."""
        return live_writers_of(self.servers.values())

    @property
    def block_format(self) -> BlockFormat:
        """The format of the blocks in replay. It may change when a server restarts."""
        block_format = next(iter(self.servers.values())).block_format
        # Only a server whose config has no `agent` lacks a format, and `refresh` refuses that one.
        assert block_format is not None
        return block_format

    def table_steps(self, table: str) -> int:
        """Returns the steps that a table holds, summed over the servers that are serving."""
        return sum(server.table_steps[table] for server in self.servers.values())

    def count_new_steps(self) -> int:
        """Adds the steps that arrived since the last call to the run's, and returns their count."""
        return self._step_counter.count_new_steps()

    # What the actors are told.

    def set_policy(self, model: bytes) -> None:
        """Makes `model` the actors' policy, under the run's current `policy_version`.

        It does not block. The next `allow_steps`, `refresh` or heartbeat publishes the policy.
        """
        announcement = self._publisher.announcement
        version = announcement.progress.policy_version
        header = PolicyHeader(learner_id=announcement.learner_id, policy_version=version)
        request = chunks.bytes_request(POLICY, msgspec.json.encode(header), model)
        self._announce(policy_version=version, policy=request)

    def allow_steps(self, allowances: dict[int, int]) -> None:
        """Grants each of these actors its delivered steps plus its allowance, and others nothing.

        If the grants or the policy have changed, it blocks until the servers that answer have both.
        """
        has_changed = self._ledger.allow(allowances, self._step_counter.delivered)
        if has_changed:
            self._announce(grants=self._ledger.grants())
        if has_changed or not self._publisher.policy_is_published:
            self._publisher.publish()

    def unused_steps(self) -> dict[int, int]:
        """Returns the steps that each live actor has been granted and has not yet delivered."""
        return self._ledger.unused(self.actors, self._step_counter.delivered)

    @property
    def actor_numbers(self) -> dict[int, int]:
        """The order in which the actors got their first grant, by their writers' ids."""
        return self._ledger.actor_numbers

    def figures(self) -> list[figures.Figure]:
        """Returns the learner's figures for monitoring. Any thread may call it."""
        announcement = self._publisher.announcement
        state = announcement.as_state(writers=(), beat=0, stats=self.stopwatch.read())
        return figures.of_learner(state)

    def _announce(self, **changes: Any) -> None:
        """Changes what the next write will publish, in one step."""
        self._publisher.announcement = dataclasses.replace(self._publisher.announcement, **changes)

    def _are_all_actors_ready(self) -> bool:
        if len(self.actors) < self._config.actors.count:
            return False
        return self._tuning_keeper is None or self._tuning_keeper.has_reached(self.actors.values())

    def _observe_steps(self) -> None:
        for shard, state in self.servers.items():
            self._step_counter.observe(shard.address, state)

    def _observe_flush_intervals(self, servers: dict[Connection, ServerState]) -> None:
        if self._tuning_keeper is None or self._flush_history is None:
            return
        self._tuning_keeper.update(servers)
        env_steps = self._publisher.announcement.progress.env_steps
        self._flush_history.update(live_writers_of(servers.values()), env_steps)

    def _beat(self) -> None:
        """Looks for another learner on the server, and then publishes this one's state.

        It runs in the heartbeat's thread. It looks first, since publishing hides a rival.
        """
        self._rivals.observe(self._read_learner_state())
        self._publisher.publish()

    def _read_learner_state(self) -> LearnerState | None:
        """Returns the learner state on the first server, or None if it has none or is down."""
        first = next(iter(self.servers))
        try:
            return self.shards.each(control.read_learner, [first])[first]
        except Unavailable:
            return None

    def _rival_error(self) -> ConfigError:
        return ConfigError(
            f"Another learner is running on the server at {self.shards.address}. "
            "Stop it, or use another server."
        )
