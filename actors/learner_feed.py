"""The learner's latest state and policy, as an actor sees them."""

import threading
import time

from sluice_core import control
from sluice_core.connection import Connection
from sluice_core.control import LearnerState
from sluice_core.errors import SluiceError
from sluice_core.policy import Policy
from sluice_core.waiting import retry, server_wait

_STALE_SECONDS = 0.2


class LearnerFeed:
    def __init__(self, connection: Connection, timeout_seconds: float, stop: threading.Event):
        self.state: LearnerState | None = None
        self.policy: Policy | None = None  # Set before a `state` that is running.
        self.policy_version = -1
        self._connection = connection
        self._timeout_seconds = timeout_seconds
        self._stop = stop
        self._loaded: tuple[int, int] | None = None
        self._read_at = 0.0

    @property
    def stale(self) -> bool:
        return time.monotonic() - self._read_at >= _STALE_SECONDS

    @property
    def done(self) -> bool:
        return self.state is not None and self.state.status == "done"

    def refresh(self) -> None:
        """Blocks while the server is down."""
        retry(self._read, server_wait(self._connection.address, self._timeout_seconds, self._stop))
        self._read_at = time.monotonic()
        if self.state is not None and self.state.status == "failed":
            raise SluiceError("The learner has ended the run with an error. See its output.")

    def _read(self) -> None:
        state = control.read_learner(self._connection)
        if state is not None and self._is_left_over(state):
            state = None
        # The learner publishes a policy before any state that names it.
        running = state is not None and state.status == "running"
        if (
            state is not None
            and running
            and (state.learner_id, state.policy_version) != self._loaded
        ):
            published = control.read_policy(self._connection)
            if published is None:
                state = None
            else:
                header, model = published
                self.policy, self.policy_version = Policy(model), header.policy_version
                self._loaded = header.learner_id, header.policy_version
        self.state = state

    def _is_left_over(self, state: LearnerState) -> bool:
        """On a server that keeps serving, a learner that ended before we came is history."""
        if state.status == "running" or (self._loaded and self._loaded[0] == state.learner_id):
            return False
        server = control.read_server(self._connection)
        return server is None or not server.stopping
