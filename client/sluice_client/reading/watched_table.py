"""Notices that a server has restarted with other settings, before its blocks are misread.

A block (a run of time steps, stored as one item) does not say what format it has. Only the state
that its server publishes does.
"""

from collections.abc import Callable

from sluice_client.errors import SluiceError
from sluice_client.network import control
from sluice_client.network.connection import Connection
from sluice_client.network.shards import Shards
from sluice_client.wire.state import ServerState


class ServerChanged(SluiceError):
    """A server is restoring its tables, or has come back with others than its reader expects."""


class WatchedTable:
    """A table of blocks on one or more shards, for one thread at a time.

    Args:
        shards: The servers.
        name: The table's name.
        is_expected: Says whether the reader can read from a server with this state. It is asked
            once for each start of each server, as soon as that knows the format of its blocks.
    """

    def __init__(
        self, shards: Shards, name: str, is_expected: Callable[[ServerState], bool]
    ) -> None:
        self.shards = shards
        self.name = name
        self._is_expected = is_expected
        self._checked_starts: dict[Connection, bytes] = {}
        self._checked_server_ids: dict[Connection, int] = {}

    def sizes(self) -> dict[Connection, int]:
        """Returns how many blocks each shard holds, for those that are serving.

        Raises `Unavailable` if none answers, and `ServerChanged` if one is not as expected or if
        all that answer are restoring.
        """
        answers = self.shards.each(self._size)
        sizes = {shard: size for shard, size in answers.items() if size is not None}
        if not sizes:
            raise self._restoring_error()
        return sizes

    def states(self) -> dict[Connection, ServerState]:
        """Returns the latest state of each shard that is serving and knows its blocks' format.

        Its figures may be a tenth of a second old. Raises as `sizes` does.
        """
        answers = self.shards.each(control.read_server)
        serving = {shard: state for shard, state in answers.items() if state is not None}
        if not serving:
            raise self._restoring_error()
        states = {shard: state for shard, state in serving.items() if state.block_format}
        for shard, state in states.items():
            if self._checked_server_ids.get(shard) != state.server_id:
                self._check(shard, state)
        return states

    def _restoring_error(self) -> ServerChanged:
        return ServerChanged(f"The server at {self.shards.address} is restoring its replay.")

    def _check(self, shard: Connection, state: ServerState) -> None:
        if not self._is_expected(state):
            raise ServerChanged(f"The server at {shard.address} has restarted with other blocks.")
        self._checked_server_ids[shard] = state.server_id

    def _size(self, shard: Connection) -> int | None:
        """Returns None while the shard is restoring."""
        table = shard.table_status(self.name)
        if self._checked_starts.get(shard) == table.start_id:
            return table.size
        state = control.read_server(shard)
        if state is None:
            return None
        if state.block_format is None:
            return 0
        self._check(shard, state)
        self._checked_starts[shard] = table.start_id
        return table.size
