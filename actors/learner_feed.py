"""Fetches the learner's latest state and policy for an actor."""

import threading
import time
from typing import NamedTuple

from sluice_client.errors import SluiceError
from sluice_client.network import control
from sluice_client.network.compatibility import CompatibilityCheck
from sluice_client.network.connection import Connection
from sluice_client.waiting import retry, server_wait
from sluice_client.wire.state import LearnerState
from sluice_core.config import settings
from sluice_core.envs.task import Task

# On a slow network the feed is refreshed less often, so that it takes at most a tenth of the time.
_FRESH_SECONDS_PER_READ_SECOND = 9
_MIN_FRESH_SECONDS = 0.2
_MAX_FRESH_SECONDS = 2.0


class _PolicyId(NamedTuple):
    learner_id: int
    policy_version: int


class LearnerFeed:
    """An actor's copy of what the learner publishes on the replay server.

    Call `follow` to choose a server, and then `refresh` whenever the feed is `stale`.

    Attributes:
        state: The learner's state at the last refresh, or None if no learner had published one.
        policy: The policy to act with. It has weights by the time that `state` says "running".
        policy_version: The version of those weights, or -1 before there are any.
    """

    _connection: Connection
    _timeout_seconds: float

    def __init__(self, task: Task, stop: threading.Event) -> None:
        self.state: LearnerState | None = None
        self.policy = task.make_policy()
        self.policy_version = -1
        self._task = task
        self._stop = stop
        self._loaded: _PolicyId | None = None
        self._stale_at = 0.0
        self._stage = 0

    @property
    def stale(self) -> bool:
        """Whether it is time to call `refresh`."""
        return time.monotonic() >= self._stale_at

    @property
    def done(self) -> bool:
        """Whether the learner has finished the run."""
        return self.state is not None and self.state.status == "done"

    @property
    def has_policy(self) -> bool:
        """Whether `policy` has been given weights."""
        return self.policy_version >= 0

    def stage(self) -> int:
        """Returns the stage of the curriculum that a running learner last reported."""
        return self._stage

    def follow(self, connection: Connection, timeout_seconds: float) -> None:
        """Blocks until this server is serving, and makes it the one that `refresh` reads.

        Raises:
            ConfigError: The server's config or environment differs from this actor's.
            WaitTimeout: The server did not answer for `timeout_seconds`.
        """
        server = control.await_server(connection, timeout_seconds, self._stop)
        our_settings = settings.of_every_role(self._task.config)
        CompatibilityCheck(connection.address, our_settings, self._task.layout).check(server)
        self._connection = connection
        self._timeout_seconds = timeout_seconds

    def refresh(self) -> None:
        """Reads the learner's state, and its policy if that is new.

        Blocks while the server is down.

        Raises:
            WaitTimeout: The server did not answer for the time that was given to `follow`.
            SluiceError: The learner has failed.
        """
        began = time.monotonic()
        retry(self._read, server_wait(self._connection.address, self._timeout_seconds, self._stop))
        ended = time.monotonic()
        fresh_seconds = _FRESH_SECONDS_PER_READ_SECOND * (ended - began)
        self._stale_at = ended + min(max(fresh_seconds, _MIN_FRESH_SECONDS), _MAX_FRESH_SECONDS)
        if self.state is not None and self.state.status == "failed":
            raise SluiceError("The learner has ended the run with an error. See its output.")

    def _read(self) -> None:
        state = control.read_learner(self._connection)
        if state is not None and self._is_left_over(state):
            state = None
        if state is not None and state.status == "running":
            self._stage = state.stage
            # The learner publishes a policy before any state that names it.
            is_new = _PolicyId(state.learner_id, state.policy_version) != self._loaded
            if is_new and not self._load_policy():
                state = None
        self.state = state

    def _load_policy(self) -> bool:
        """Loads the published policy, and returns whether the server had one."""
        published = control.read_policy(self._connection)
        if published is None:
            return False
        header, model = published
        self.policy.load(model)
        self.policy_version = header.policy_version
        self._loaded = _PolicyId(header.learner_id, header.policy_version)
        return True

    def _is_left_over(self, state: LearnerState) -> bool:
        """Whether this is the state of a learner that ended before the actor worked for it.

        If the server goes on serving, the actor ignores such a state and waits for a new learner.
        """
        if state.status == "running":
            return False
        if self._loaded is not None and self._loaded.learner_id == state.learner_id:
            return False
        server = control.read_server(self._connection)
        return server is None or not server.stopping
