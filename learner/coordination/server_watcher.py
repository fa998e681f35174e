"""Follows the states that the replay servers publish."""

import threading

from sluice_client.network import control
from sluice_client.network.compatibility import CompatibilityCheck
from sluice_client.network.connection import Connection
from sluice_client.network.shards import Shards
from sluice_client.wire.state import ServerState
from sluice_core.config import settings
from sluice_core.envs.task import Task


class ServerWatcher:
    """Reads each server's state, and checks that the server belongs to this run.

    Only the training thread calls `refresh`. It replaces `states` and never changes it in place,
    so any thread may read that.

    Attributes:
        states: The state of each server that was serving at the last `refresh`.
    """

    def __init__(self, shards: Shards, task: Task, stop: threading.Event) -> None:
        self.states: dict[Connection, ServerState] = {}
        self._shards = shards
        self._timeout_seconds = task.config.connect_timeout_seconds
        self._stop = stop
        shared_settings = settings.of_learner_and_server(task.config)
        is_shard = len(shards.connections) > 1
        self._checks = {
            shard: CompatibilityCheck(
                shard.address, shared_settings, task.layout, is_shard=is_shard
            )
            for shard in shards.connections
        }

    def refresh(self) -> list[Connection]:
        """Reads the states again. Blocks while all servers are down.

        Returns:
            The servers that have started, restarted or come back since the last call.

        Raises:
            ConfigError: A server runs another environment, agent or run.
            WaitTimeout: No server answered within `connect_timeout_seconds`.
            Interrupted: A stop was requested during the wait.
        """
        states = control.await_shards(self._shards, self._timeout_seconds, self._stop)
        newly_serving = []
        for shard, state in states.items():
            self._checks[shard].check(state)
            previous = self.states.get(shard)
            if previous is None or previous.server_id != state.server_id:
                newly_serving.append(shard)
        self.states = states
        return newly_serving
