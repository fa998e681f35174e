"""The learner's writes to the control tables of one server."""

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


class Publisher:
    def __init__(self, connection: Connection, stop: threading.Event) -> None:
        self.policy: Any = None  # The request that the server is known to have taken last.
        self._connection, self._stop = connection, stop
        self._stream: InsertStream | None = None

    def publish(self, policy: Any, state: LearnerState) -> None:
        """Blocks until the server has the policy, and then the state that names it."""
        try:
            if policy is not None and policy is not self.policy:
                self._insert(policy, 120.0)
                self.policy = policy
            self._insert(chunks.bytes_request(LEARNER_STATE, msgspec.json.encode(state)), 5.0)
        except Unavailable:
            self.start_over()
            raise

    def start_over(self) -> None:
        if self._stream is not None:
            self._stream.close()
        self._stream = self.policy = None

    def _insert(self, request: Any, timeout_seconds: float) -> None:
        self._stream = self._stream or self._connection.open_inserts()
        self._stream.send(request)
        wait = Wait(f"the server at {self._connection.address} to take the policy and grants")
        while not self._stream.wait(0.25):
            waited = wait.check()
            if waited > timeout_seconds or (waited > 2.0 and self._stop.is_set()):
                raise Unavailable("The server did not confirm the policy and grants.")
            if waited > 5.0:
                self._connection.tables()  # A large policy may take long, but not a dead server.
