"""Connections to the shards of a replay: several servers, each with a part of the data."""

import contextlib
import logging
import threading
from collections.abc import Callable, Iterable, Sequence
from typing import TypeVar

from typing_extensions import Self

from sluice_client.errors import SluiceError, Unavailable
from sluice_client.wire.tables import TRAINING_TABLE

from .connection import Connection

_log = logging.getLogger("sluice")
_T = TypeVar("_T")

_PROBE_INTERVAL_SECONDS = 0.25


class Shards:
    """Makes calls to one server or several, of which any may be down without holding up the rest.

    A shard that fails a call is left out of later calls until it answers again. A lone server is
    never left out.

    Any thread may call `each`. The thread whose call fails first adds the shard to `_down` and
    starts a thread to probe it, and only that thread takes it out again. `_lock` covers just the
    adding, so that a shard has one probe at a time.

    Args:
        addresses: The servers.
        buffer: The replay buffer on each that the connections are for.
        quiet: Do not log when a shard goes or comes back.

    Attributes:
        connections: A connection to each server, in the order given.
        address: All the addresses, with commas between them.
    """

    def __init__(
        self, addresses: Sequence[str], buffer: str = TRAINING_TABLE, *, quiet: bool = False
    ) -> None:
        self.connections = [Connection(address, buffer) for address in addresses]
        self.address = ",".join(addresses)
        self._quiet = quiet
        self._down: set[Connection] = set()
        self._lock = threading.Lock()
        self._closed = threading.Event()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Closes every connection, which ends the probes and the calls of other threads."""
        self._closed.set()
        for connection in self.connections:
            connection.close()

    @property
    def down(self) -> list[str]:
        """The addresses of the shards that are being left out."""
        return [connection.address for connection in self._down.copy()]

    def each(
        self, call: Callable[[Connection], _T], among: Iterable[Connection] | None = None
    ) -> dict[Connection, _T]:
        """Runs `call` on each shard in turn, and returns the results from those that answer.

        Raises `Unavailable` if none does. `among` limits the calls to some of the shards.
        """
        results = {}
        error = Unavailable(f"No server at {self.address} answers.")
        for connection in self.connections if among is None else among:
            if connection in self._down:
                continue
            try:
                results[connection] = call(connection)
            except Unavailable as cause:
                error = cause
                self._leave_out(connection)
        if not results:
            raise error
        return results

    def _leave_out(self, connection: Connection) -> None:
        with self._lock:
            if len(self.connections) == 1 or connection in self._down or self._closed.is_set():
                return
            self._down.add(connection)
        threading.Thread(target=self._probe_until_back, args=(connection,), daemon=True).start()

    def _probe_until_back(self, connection: Connection) -> None:
        if not self._quiet:
            _log.warning(
                "The shard at %s does not answer. Going on without it.", connection.address
            )
        while not self._closed.wait(_PROBE_INTERVAL_SECONDS):
            # gRPC raises ValueError for a call on a channel that has just been closed.
            with contextlib.suppress(SluiceError, ValueError):
                connection.tables()
                self._down.discard(connection)
                if not self._quiet:
                    _log.info("The shard at %s has joined.", connection.address)
                return
