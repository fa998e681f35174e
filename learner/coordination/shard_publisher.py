"""Publishes the learner's policy and state on one server."""

import threading
from typing import Any

import msgspec

from sluice_client.errors import Unavailable
from sluice_client.network.connection import Connection
from sluice_client.network.insert_stream import InsertStream
from sluice_client.waiting import Wait
from sluice_client.wire import chunks
from sluice_client.wire.state import LearnerState
from sluice_client.wire.tables import LEARNER_STATE

_POLICY_TIMEOUT_SECONDS = 120.0
_STATE_TIMEOUT_SECONDS = 5.0
_TIMEOUT_WHEN_STOPPING_SECONDS = 2.0
_PROBE_AFTER_SECONDS = 5.0
_POLL_SECONDS = 0.25


class ShardPublisher:
    """Inserts the policy and the learner's state into one server's tables, over one stream.

    Only the thread of the `Publisher` calls it. Any thread may read `confirmed_policy`.

    Attributes:
        confirmed_policy: The request of the policy that the server is known to hold, or None.
    """

    def __init__(self, connection: Connection, stop: threading.Event) -> None:
        self.confirmed_policy: Any = None
        self._connection = connection
        self._stop = stop
        self._stream: InsertStream | None = None

    def publish(self, policy: Any, state: LearnerState) -> None:
        """Blocks until the server has the policy, and then the state that names it.

        Args:
            policy: The request that inserts the policy, or None. It is sent only once.
            state: The learner's state, with the grants of this server's actors.

        Raises:
            Unavailable: The server did not confirm them. The next call sends both again.
        """
        try:
            if policy is not None and policy is not self.confirmed_policy:
                self._insert(policy, _POLICY_TIMEOUT_SECONDS)
                self.confirmed_policy = policy
            state_request = chunks.bytes_request(LEARNER_STATE, msgspec.json.encode(state))
            self._insert(state_request, _STATE_TIMEOUT_SECONDS)
        except Unavailable:
            self.reset()
            raise

    def reset(self) -> None:
        """Closes the stream, and assumes that the server no longer holds the policy."""
        if self._stream is not None:
            self._stream.close()
        self._stream = None
        self.confirmed_policy = None

    def _insert(self, request: Any, timeout_seconds: float) -> None:
        if self._stream is None:
            self._stream = self._connection.open_inserts()
        self._stream.send(request)
        wait = Wait(f"the server at {self._connection.address} to take the policy and grants")
        while not self._stream.wait(_POLL_SECONDS):
            waited = wait.check()
            delays_a_stop = self._stop.is_set() and waited > _TIMEOUT_WHEN_STOPPING_SECONDS
            if waited > timeout_seconds or delays_a_stop:
                raise Unavailable("The server did not confirm the policy and grants.")
            if waited > _PROBE_AFTER_SECONDS:
                # A large policy may take long to send. This call raises if the server is dead.
                self._connection.tables()
