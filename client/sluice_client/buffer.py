"""The public `Buffer`, which looks at a replay buffer as a whole, and can empty it."""

import functools
import threading
from typing import Any

from typing_extensions import Self

from . import arguments
from .errors import ConfigError
from .network import asking, control
from .network.connection import Connection
from .waiting import Wait, in_stoppable_thread
from .wire import commands
from .wire.layout import DATA, Layout, path_name
from .wire.state import ServerState, live_writers_of
from .wire.tables import TRAINING_TABLE


class Buffer:
    """Gives the length and the statistics of a buffer on a server, and clears it.

    Making one blocks until the server answers, and so does each method. With shards, that is every
    one of them. Any thread may use it, and so may a forked child.

    Args:
        address: The server, as HOST:PORT. For shards, a list of them or a string with commas.
        name: The buffer's name.
        timeout_seconds: How long to wait for a server. None waits for ever.

    Raises:
        ValueError: An argument is bad, or the server has no such buffer.
        TimeoutError: The server did not answer in time. Any method may raise this.
    """

    def __init__(
        self, address: Any, *, name: str = TRAINING_TABLE, timeout_seconds: float | None = 300.0
    ) -> None:
        self._name = arguments.stored_name("name", name)
        self._timeout_seconds = arguments.timeout(timeout_seconds)
        self._connections = [Connection(shard, name) for shard in arguments.addresses_of(address)]
        self._is_closed = False
        try:
            self._read_states()
        except BaseException:
            self.close()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __len__(self) -> int:
        """The rows that readers can have now. `Writer.flush` makes all of a writer's rows count."""
        return sum(state.table_steps[self._name] for state in self._read_states())

    def stats(self) -> dict[str, Any]:
        """Returns the buffer's figures, each summed over the shards. Later releases may add keys.

        Returns:
            A dict with these keys:
            rows: What `len` returns.
            capacity: The rows that it holds before it evicts any or, as a queue, is full.
            bytes: The size of its rows in the server's memory, compressed.
            total_rows: All the rows that were ever written, evicted and cleared ones included.
            durable_rows: How many of those have been synced to disk.
            writers: How many writers are alive.
            fields: The `dtype` and the `shape` of each field of a row, by the field's path. It is
                empty until a row has been written.
        """
        states = self._read_states()
        layouts = [state.block_format.layout for state in states if state.block_format]
        return {
            "rows": sum(state.table_steps[self._name] for state in states),
            "capacity": sum(state.capacity_steps for state in states),
            "bytes": sum(state.table_bytes[self._name] for state in states),
            "total_rows": sum(state.total_steps for state in states),
            "durable_rows": sum(state.durable_steps for state in states),
            "writers": len(live_writers_of(states)),
            "fields": _describe_fields(layouts[0]) if layouts else {},
        }

    def clear(self) -> None:
        """Removes every row that has reached the server, and waits until no crash can undo that.

        The buffer keeps its layout. Rows that a writer has not flushed yet are stored afterwards.
        """
        self._read_states()  # With a shard down, none is cleared.
        for connection in self._connections:
            in_stoppable_thread(functools.partial(self._clear_shard, connection))

    def close(self) -> None:
        """Closes the connections. It changes nothing on the server."""
        self._is_closed = True
        for connection in self._connections:
            connection.close()

    def _read_states(self) -> list[ServerState]:
        def read(stop: threading.Event) -> list[ServerState]:
            return [
                control.await_server(connection, self._timeout_seconds, stop)
                for connection in self._connections
            ]

        if self._is_closed:
            raise ConfigError("The Buffer has been closed.")
        return in_stoppable_thread(read)

    def _clear_shard(self, connection: Connection, stop: threading.Event) -> None:
        wait = Wait(
            f"the server at {connection.address} to clear {self._name}",
            timeout_seconds=self._timeout_seconds,
            stop=stop,
            advice="It may or may not have been cleared. Check that the server runs.",
        )
        asking.ask_buffer(connection, commands.Clear(commands.new_id()), wait)


def _describe_fields(layout: Layout) -> dict[str, dict[str, Any]]:
    """Names each field by its path in the `data` of a reader's batch."""
    if layout.alignment == "nest":
        fields = {field.path[1:]: field for field in layout.fields if field.path[0] == DATA}
    else:
        fields = {field.path: field for field in layout.fields}
    return {
        path_name(path): {"dtype": field.dtype, "shape": field.shape}
        for path, field in fields.items()
    }
