"""The learner's latest state and policy, as an actor sees them."""

import threading
import time

from sluice_client.errors import SluiceError
from sluice_client.network import control
from sluice_client.network.compatibility import CompatibilityCheck
from sluice_client.network.connection import Connection
from sluice_client.waiting import retry, server_wait
from sluice_client.wire.state import LearnerState
from sluice_core.config import settings
from sluice_core.envs.task import Task

_STALE_SECONDS = 0.2


class LearnerFeed:
    _connection: Connection
    _timeout_seconds: float

    def __init__(self, task: Task, stop: threading.Event):
        self.state: LearnerState | None = None
        self.policy = task.make_policy()  # It has weights before a `state` is running.
        self.policy_version = -1
        self._task = task
        self._stop = stop
        self._loaded: tuple[int, int] | None = None
        self._read_at = self._read_seconds = 0.0
        self._stage = 0

    @property
    def stale(self) -> bool:
        """On a slow network less often, so that asking takes at most a tenth of the time."""
        return time.monotonic() - self._read_at >= min(
            max(_STALE_SECONDS, self._read_seconds * 9), 2
        )

    @property
    def done(self) -> bool:
        return self.state is not None and self.state.status == "done"

    def stage(self) -> int:
        """The curriculum's."""
        return self._stage

    def follow(self, connection: Connection, timeout_seconds: float) -> None:
        """Reads from this server from now on, unless it runs something else."""
        state = control.await_server(connection, timeout_seconds, self._stop)
        ours = settings.of_every_role(self._task.config)
        CompatibilityCheck(connection.address, ours, self._task.layout).check(state)
        self._connection, self._timeout_seconds = connection, timeout_seconds

    def refresh(self) -> None:
        """Blocks while the server is down."""
        began = time.monotonic()
        retry(self._read, server_wait(self._connection.address, self._timeout_seconds, self._stop))
        self._read_at = time.monotonic()
        self._read_seconds = self._read_at - began
        if self.state is not None and self.state.status == "failed":
            raise SluiceError("The learner has ended the run with an error. See its output.")

    def _read(self) -> None:
        state = control.read_learner(self._connection)
        if state is not None and self._is_left_over(state):
            state = None
        if state is not None and state.status == "running":
            self._stage = state.stage
            # The learner publishes a policy before any state that names it.
            if (state.learner_id, state.policy_version) != self._loaded and not self._load():
                state = None
        self.state = state

    def _load(self) -> bool:
        if (published := control.read_policy(self._connection)) is not None:
            header, model = published
            self.policy.load(model)
            self.policy_version = header.policy_version
            self._loaded = header.learner_id, header.policy_version
        return published is not None

    def _is_left_over(self, state: LearnerState) -> bool:
        """On a server that keeps serving, a learner that ended before we came is history."""
        if state.status == "running" or (self._loaded and self._loaded[0] == state.learner_id):
            return False
        server = control.read_server(self._connection)
        return server is None or not server.stopping
