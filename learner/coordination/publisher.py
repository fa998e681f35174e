"""Sends the learner's policy and grants to the servers, from one thread."""

import concurrent.futures
import threading
from collections.abc import Iterable, Mapping
from typing import Self

from sluice_client.errors import Unavailable
from sluice_client.network.connection import Connection
from sluice_client.network.shards import Shards
from sluice_client.wire.state import ServerState
from sluice_core.monitoring.stopwatch import Stopwatch

from .announcement import Announcement
from .shard_publisher import ShardPublisher


class Publisher:
    """Publishes the newest announcement to every server, whichever thread asks for it.

    The publisher's own thread owns each `ShardPublisher` and the count of beats, and makes every
    write, one after another. It reads `announcement` when a write begins, not when the write is
    asked for. So a heartbeat can never put an older policy or grant over a newer one.

    Attributes:
        announcement: What to publish. Only the training thread replaces it, and any may read it.
    """

    def __init__(
        self,
        shards: Shards,
        announcement: Announcement,
        stopwatch: Stopwatch,
        stop: threading.Event,
    ) -> None:
        self.announcement = announcement
        self._shards = shards
        self._stopwatch = stopwatch
        self._servers: Mapping[Connection, ServerState] = {}  # The training thread replaces it.
        self._shard_publishers = {
            shard: ShardPublisher(shard, stop) for shard in shards.connections
        }
        self._beat = 0
        self._thread = concurrent.futures.ThreadPoolExecutor(1, "sluice-publish")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Ends the thread. Blocks during a write, unless the shards are closed first."""
        self._thread.shutdown()

    @property
    def policy_is_published(self) -> bool:
        """Whether every server that is serving has confirmed the announcement's policy."""
        policy = self.announcement.policy
        return all(
            self._shard_publishers[shard].confirmed_policy is policy for shard in self._servers
        )

    def set_servers(
        self, servers: Mapping[Connection, ServerState], newly_serving: Iterable[Connection]
    ) -> None:
        """Publishes to these servers from here on. Only the training thread may call it.

        A server that is newly serving may have lost the policy, so it will be sent it again. If
        there is one, this blocks until a write that is under way has ended.
        """
        for shard in newly_serving:
            self._thread.submit(self._shard_publishers[shard].reset).result()
        self._servers = servers

    def publish(self) -> bool:
        """Blocks until the servers that answer hold the announcement. Any thread may call it.

        Returns:
            False if no server took it.
        """
        return self._thread.submit(self._write_to_servers).result()

    def _write_to_servers(self) -> bool:
        # In this order, so that the servers are at least as new as the grants for their writers.
        announcement = self.announcement
        servers = self._servers
        if announcement.is_empty:
            return True
        self._beat += 1

        def write(shard: Connection) -> None:
            replay_writers = servers[shard].writers if shard in servers else {}
            state = announcement.as_state(replay_writers, self._beat, self._stopwatch.read())
            self._shard_publishers[shard].publish(announcement.policy, state)

        # The run's end is also news for a shard that has come back since the servers were set.
        is_running = announcement.status == "running"
        try:
            self._shards.each(write, servers if is_running else self._shards.connections)
        except Unavailable:
            return False
        return True
