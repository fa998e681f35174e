"""The learner's side of the control tables: the policy, the grants, and who is alive."""

import contextlib
import secrets
import threading
import time
from typing import Any, Literal, Self

import msgspec

from sluice_core import chunks, control
from sluice_core.blocks import BlockFormat
from sluice_core.config import LEARNER_KEYS
from sluice_core.connection import Connection, InsertStream
from sluice_core.control import Agreement, Grant, LearnerState, PolicyHeader, WriterState
from sluice_core.environments import Task
from sluice_core.errors import ConfigError, Interrupted, SluiceError, Unavailable
from sluice_core.waiting import Wait

from .algorithm import Progress

_BEAT_SECONDS = 0.5
_RIVAL_SECONDS = 2.0
_GATHER_SECONDS = 5.0


class Coordinator:
    """Making one blocks until the server is up, and refuses one that runs something else."""

    def __init__(self, task: Task, address: str, stop: threading.Event) -> None:
        self.stop = stop
        self.connection = Connection(address)
        self.numbers: dict[int, int] = {}  # The order in which the actors got their first grant.
        self._config = task.config
        self._agreement = Agreement(address, task.config.settings(LEARNER_KEYS), task.layout)
        self._id = secrets.randbits(62)
        self._lock = threading.RLock()
        self._closed = threading.Event()
        self._stream: InsertStream | None = None
        self._limits: dict[int, int] = {}
        self._steps: dict[int, int] = {}  # The most that each writer is known to have sent.
        self._new_steps = self._beat = self._start = 0
        self._progress = Progress()
        self._seen_other: LearnerState | None = None
        self._status: Literal["running", "stopped", "done", "failed"] = "running"
        self._policy: tuple[int, Any] | None = None  # Its version, and the request to insert it.
        self._policy_is_published = self._outvoted = False
        self.server = control.await_server(
            self.connection, self._config.connect_timeout_seconds, stop
        )
        self._agreement.check(self.server)
        self._rival = control.read_learner(self.connection), time.monotonic()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._closed.set()
        self.connection.close()

    @property
    def blocks(self) -> BlockFormat:
        assert self.server.blocks is not None  # The server has an agent, or it was refused.
        return self.server.blocks

    @property
    def actors(self) -> dict[int, WriterState]:
        return {key: writer for key, writer in self.server.writers.items() if writer.alive}

    def refuse_rival(self) -> None:
        """A learner whose state has changed since this one connected is alive."""
        before, seen_at = self._rival
        if before is not None and before.status == "running":
            time.sleep(max(seen_at + _RIVAL_SECONDS - time.monotonic(), 0))
        self.refresh()
        with contextlib.suppress(Unavailable):
            now = control.read_learner(self.connection)
            if now is not None and now.status == "running" and now != before:
                raise self._rival_error()

    def begin(self, progress: Progress, start: int) -> None:
        self._progress, self._start = progress, start
        threading.Thread(target=self._keep_beating, name="sluice-beat", daemon=True).start()

    def refresh(self) -> None:
        """Reads the server's state, and publishes anew if it restarted. Blocks if it is down."""
        if self.stop.is_set():
            raise Interrupted
        if self._outvoted:
            raise self._rival_error()
        timeout = self._config.connect_timeout_seconds
        state = control.await_server(self.connection, timeout, self.stop)
        self._agreement.check(state)
        restarted, self.server = state.server_id != self.server.server_id, state
        for key, writer in state.writers.items():
            known = self._steps.get(key, writer.steps)
            self._new_steps += max(writer.steps - known, 0)
            self._steps[key] = max(writer.steps, known)
        if restarted:
            self._drop_stream()
        if not self._policy_is_published:
            self._publish()

    def take_new_steps(self) -> int:
        """The steps that have reached the server since the last call."""
        steps, self._new_steps = self._new_steps, 0
        return steps

    def set_policy(self, model: bytes) -> None:
        """It is published with the next grants, as `progress.policy_version`."""
        version = self._progress.policy_version
        header = msgspec.json.encode(PolicyHeader(learner_id=self._id, policy_version=version))
        with self._lock:
            self._policy = version, chunks.bytes_request(control.POLICY, header, model)
            self._policy_is_published = False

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
        return {key: max(self._limits.get(key, 0) - self._steps[key], 0) for key in self.actors}

    def grant(self, steps: dict[int, int]) -> None:
        """Allows these actors that many more steps than they have delivered, and others none."""
        limits = {key: self._steps[key] + more for key, more in steps.items()}
        if limits != self._limits or not self._policy_is_published:
            with self._lock:
                for key in limits:
                    self.numbers.setdefault(key, len(self.numbers))
                self._limits = limits
                self._publish()

    def end(self, status: Literal["stopped", "done", "failed"]) -> None:
        """Tells the other roles. Only `done` is worth waiting for a server that is down."""
        with self._lock:
            self._status, self._limits = status, {}
        wait = Wait("the server to hear that the run is done", stop=self.stop,
                    timeout_seconds=self._config.connect_timeout_seconds)  # fmt: skip
        with contextlib.suppress(Interrupted, SluiceError):
            while not self._publish() and status == "done":
                wait.pause()

    def _keep_beating(self) -> None:
        while not self._closed.wait(_BEAT_SECONDS):
            with contextlib.suppress(SluiceError):  # The training thread meets it too.
                seen = control.read_learner(self.connection)
                # Two that began at the same moment both passed `refuse_rival`. One gives way.
                if seen is not None and seen.status == "running" and seen.learner_id < self._id:
                    self._outvoted |= self._seen_other not in (None, seen)
                    self._seen_other = seen
                self._publish()

    def _rival_error(self) -> ConfigError:
        return ConfigError(
            f"Another learner is running on the server at {self.connection.address}. "
            "Stop it, or use another server."
        )

    def _publish(self) -> bool:
        with self._lock:
            if self._policy is None and self._status == "running":
                return True
            try:
                if self._policy is not None and not self._policy_is_published:
                    self._insert(self._policy[1], 120.0)
                    self._policy_is_published = True
                state = msgspec.json.encode(self._state(self._policy[0] if self._policy else -1))
                self._insert(chunks.bytes_request(control.LEARNER_STATE, state), 5.0)
            except Unavailable:
                self._drop_stream()
                return False
        return True

    def _state(self, policy_version: int) -> LearnerState:
        self._beat += 1
        return LearnerState(
            learner_id=self._id,
            beat=self._beat,
            status=self._status,
            start=self._start,
            policy_version=policy_version,
            grants={key: Grant(self.numbers[key], limit) for key, limit in self._limits.items()},
            env_steps=self._progress.env_steps,
            max_steps=self._config.learner.max_steps,
            updates=self._progress.updates,
        )

    def _insert(self, request: Any, timeout_seconds: float) -> None:
        self._stream = self._stream or self.connection.open_inserts()
        self._stream.send(request)
        wait = Wait(f"the server at {self.connection.address} to take the policy and grants")
        while not self._stream.wait(0.25):
            waited = wait.check()
            if waited > timeout_seconds or (waited > 2.0 and self.stop.is_set()):
                raise Unavailable("The server did not confirm the policy and grants.")

    def _drop_stream(self) -> None:
        with self._lock:
            if self._stream is not None:
                self._stream.close()
            self._stream, self._policy_is_published = None, False
