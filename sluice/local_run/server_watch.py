"""Follows the server of a local run, and holds up a stop while that server is restarting."""

import logging

from sluice_client.errors import Unavailable, WaitTimeout
from sluice_client.network import control
from sluice_client.network.connection import Connection
from sluice_client.waiting import Wait
from sluice_client.wire.state import ServerState
from sluice_core.processes.child_group import SAVE_SECONDS
from sluice_core.processes.children import Child

_log = logging.getLogger("sluice")


class ServerWatch:
    """Reads the state of a server that is a child process, and notes when it last served."""

    def __init__(self, server: Child, connection: Connection) -> None:
        self._server = server
        self._connection = connection
        self._restarts_when_serving: int | None = None  # None until it has served.

    def read(self) -> ServerState | None:
        """Returns the server's state, or None if it is down or is restoring its replay."""
        try:
            state = control.read_server(self._connection)
        except Unavailable:
            return None
        if state is not None:
            self._restarts_when_serving = self._server.restart_count
        return state

    def await_restart(self) -> None:
        """If the server has died since it last served, blocks until it is back or has given up.

        Actors hold the steps that it had not saved, and can hand them over only then.
        """
        wait = Wait(
            "the server to come back and save the actors' last steps",
            timeout_seconds=SAVE_SECONDS,
        )
        self._server.poll()
        try:
            while self._is_restarting():
                wait.pause()
                self._server.poll()
                self.read()
        except WaitTimeout as error:
            _log.error("%s", error)

    def _is_restarting(self) -> bool:
        if self._restarts_when_serving is None or self._server.exit_code is not None:
            return False
        return self._server.restart_count > self._restarts_when_serving
