"""The learner's side of the control tables: the policy, the grants, and who is alive."""

import contextlib
import secrets
import threading
import time
from typing import Any, Literal, Self

import msgspec

from sluice_client.errors import ConfigError, Interrupted, SluiceError, Unavailable
from sluice_client.network import control
from sluice_client.network.compatibility import CompatibilityCheck
from sluice_client.network.connection import Connection
from sluice_client.network.shards import Shards
from sluice_client.waiting import Wait, WaitEstimator
from sluice_client.wire import chunks
from sluice_client.wire.blocks import BlockFormat
from sluice_client.wire.state import (
    Grant,
    LearnerState,
    PolicyHeader,
    ServerState,
    WriterState,
    actors_of,
)
from sluice_client.wire.tables import POLICY
from sluice_core.config import settings
from sluice_core.envs.task import Task
from sluice_core.monitoring import figures
from sluice_core.monitoring.stopwatch import Stopwatch

from ..progress import curve
from ..progress.counters import Progress
from ..progress.episode_reader import EpisodeReader
from .publisher import Publisher
from .step_counter import StepCounter

_BEAT_SECONDS = 0.5
_RIVAL_SECONDS = 2.0
_GATHER_SECONDS = 5.0


class Coordinator:
    """Making one blocks until a server is up, and refuses one that runs something else."""

    def __init__(self, task: Task, address: str, stop: threading.Event) -> None:
        self.stop = stop
        self.shards = Shards(address.split(","))
        self.stopwatch = Stopwatch("waiting", "training")
        self.rhythm = WaitEstimator()  # Of the waits for a rollout.
        self.servers: dict[Connection, ServerState] = {}  # Those that are serving now.
        self.numbers: dict[int, int] = {}  # The order in which the actors got their first grant.
        self._config = task.config
        ours, connections = settings.of_learner_and_server(task.config), self.shards.connections
        self._agreements = {
            c: CompatibilityCheck(c.address, ours, task.layout, is_shard=len(connections) > 1)
            for c in connections
        }
        self._publishers = {connection: Publisher(connection, stop) for connection in connections}
        self._id = secrets.randbits(62)
        self._lock = threading.RLock()
        self._closed = threading.Event()
        self._limits: dict[int, int] = {}
        self._beat = self._start = 0
        self._progress = Progress()
        self._tally = StepCounter(self._progress)
        self._seen_other: LearnerState | None = None
        self._status: Literal["running", "stopped", "done", "failed"] = "running"
        self._policy: tuple[int, Any] = (-1, None)  # Its version, and the request to insert it.
        self._outvoted = False
        self._episode_readers: dict[Connection, EpisodeReader] = {}
        self.refresh()
        self._rival = self._read_learner(), time.monotonic()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._closed.set()
        self.shards.close()

    @property
    def blocks(self) -> BlockFormat:
        blocks = next(iter(self.servers.values())).blocks
        assert blocks is not None  # The server has an agent, or it was refused.
        return blocks

    @property
    def actors(self) -> dict[int, WriterState]:
        return actors_of(self.servers.values())

    def table_steps(self, table: str) -> int:
        return sum(server.table_steps[table] for server in self.servers.values())

    def figures(self) -> list[figures.Figure]:
        return figures.of_learner(self._state({}))

    def refuse_rival(self) -> None:
        """A learner whose state has changed since this one connected is alive."""
        before, seen_at = self._rival
        if before is not None and before.status == "running":
            time.sleep(max(seen_at + _RIVAL_SECONDS - time.monotonic(), 0))
        self.refresh()
        now = self._read_learner()
        if now is not None and now.status == "running" and now != before:
            raise self._rival_error()

    def begin(self, progress: Progress, start: int) -> None:
        self._progress, self._start, self._tally = progress, start, StepCounter(progress)
        self._tally.observe(self.servers)
        self._episode_readers = {
            shard: EpisodeReader(state) for shard, state in self.servers.items()
        }
        threading.Thread(target=self._keep_beating, name="sluice-beat", daemon=True).start()

    def refresh(self) -> None:
        """Reads each server's state, and publishes anew to one that restarted.

        Blocks while all are down.
        """
        if self.stop.is_set():
            raise Interrupted
        if self._outvoted:
            raise self._rival_error()
        servers = control.await_shards(self.shards, self._config.connect_timeout_seconds, self.stop)
        for connection, state in servers.items():
            self._agreements[connection].check(state)
            if (
                known := self.servers.get(connection)
            ) is None or known.server_id != state.server_id:
                with self._lock:
                    self._publishers[connection].start_over()
        self.servers = servers
        self._tally.observe(servers)
        self._read_episodes()
        if not self._policy_is_published():
            self._publish()

    def count_new_steps(self) -> int:
        """Adds the steps that have reached the servers since the last call to the run's."""
        return self._tally.count_new_steps()

    def set_policy(self, model: bytes) -> None:
        """It is published with the next grants, as `progress.policy_version`."""
        version = self._progress.policy_version
        header = msgspec.json.encode(PolicyHeader(learner_id=self._id, policy_version=version))
        with self._lock:
            self._policy = version, chunks.bytes_request(POLICY, header, model)

    def await_actors(self) -> None:
        """Blocks until one is alive. At first it gives all that are expected a moment to come."""
        wait = Wait("an actor to join", stop=self.stop, quiet_seconds=10.0)
        self.refresh()
        while not self.actors:
            wait.pause()
            self.refresh()
        deadline = time.monotonic() + (0 if self.numbers else _GATHER_SECONDS)
        while len(self.actors) < self._config.actors.count and time.monotonic() < deadline:
            wait.pause()
            self.refresh()

    def unused(self) -> dict[int, int]:
        """For each live actor, the steps that it has been granted and has not yet delivered."""
        sent = self._tally.sent
        return {key: max(self._limits.get(key, 0) - sent[key], 0) for key in self.actors}

    def grant(self, steps: dict[int, int]) -> None:
        """Allows these actors that many more steps than they have delivered, and others none."""
        limits = {key: self._tally.sent[key] + more for key, more in steps.items()}
        if limits != self._limits or not self._policy_is_published():
            with self._lock:
                for key in limits:
                    self.numbers.setdefault(key, len(self.numbers))
                self._limits = limits
                self._publish()

    def end(self, status: Literal["stopped", "done", "failed"]) -> None:
        """Tells the other roles. Only `done` is worth waiting for servers that are all down."""
        with self._lock:
            self._status, self._limits = status, {}
        wait = Wait("the server to hear that the run is done", stop=self.stop,
                    timeout_seconds=self._config.connect_timeout_seconds)  # fmt: skip
        with contextlib.suppress(Interrupted, SluiceError):
            while not self._publish() and status == "done":
                wait.pause()

    def _read_episodes(self) -> None:
        """Adds the returns that the servers have logged since the last call to the curve."""
        for shard, state in self.servers.items():
            if shard not in self._episode_readers:
                self._episode_readers[shard] = EpisodeReader(state)
            reader = self._episode_readers[shard]
            if not reader.is_behind(state):
                continue
            with contextlib.suppress(Unavailable):  # The next refresh tries again.
                log = control.read_episode_log(shard)
                for cohort in [] if log is None else reader.read(*log):
                    curve.add(self._progress, cohort)

    def _keep_beating(self) -> None:
        while not self._closed.wait(_BEAT_SECONDS):
            # The training thread meets the first too, and the second comes of closing.
            with contextlib.suppress(SluiceError, ValueError):
                seen = self._read_learner()
                # Two that began at the same moment both passed `refuse_rival`. One gives way.
                if seen is not None and seen.status == "running" and seen.learner_id < self._id:
                    self._outvoted |= self._seen_other not in (None, seen)
                    self._seen_other = seen
                self._publish()

    def _read_learner(self) -> LearnerState | None:
        with contextlib.suppress(Unavailable):
            return self.shards.each(control.read_learner, list(self.servers)[:1]).popitem()[1]
        return None

    def _rival_error(self) -> ConfigError:
        return ConfigError(
            f"Another learner is running on the server at {self.shards.address}. "
            "Stop it, or use another server."
        )

    def _policy_is_published(self) -> bool:
        return all(self._publishers[shard].policy is self._policy[1] for shard in self.servers)

    def _publish(self) -> bool:
        with self._lock:
            if self._policy[1] is None and self._status == "running":
                return True
            self._beat += 1
            servers, last = self.servers, max(len(self._limits) - 1, 1)
            grants = {
                key: Grant(self.numbers[key], self._limits[key], place / last)
                for place, key in enumerate(sorted(self._limits, key=self.numbers.__getitem__))
            }

            def publish(shard: Connection) -> None:
                own = {k: grant for k, grant in grants.items() if k in servers[shard].writers}
                self._publishers[shard].publish(self._policy[1], self._state(own))

            with contextlib.suppress(Unavailable):
                # The end is also news for a shard that has come back since the last refresh.
                return bool(
                    self.shards.each(publish, servers if self._status == "running" else None)
                )
        return False

    def _state(self, grants: dict[int, Grant]) -> LearnerState:
        progress = self._progress
        return LearnerState(
            learner_id=self._id,
            beat=self._beat,
            status=self._status,
            start=self._start,
            policy_version=self._policy[0],
            grants=grants,
            env_steps=progress.env_steps,
            max_steps=self._config.learner.max_steps,
            updates=progress.updates,
            stage=progress.stage,
            mean_return=curve.mean_return(progress),
            stats=self.stopwatch.read(),
        )
