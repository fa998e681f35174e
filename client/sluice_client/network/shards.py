"""Connections to several servers, of which any may be down without holding up the others."""

import contextlib
import logging
import threading
from collections.abc import Callable, Iterable, Sequence
from typing import Self, TypeVar

from sluice_client.errors import SluiceError, Unavailable

from .connection import Connection

_log = logging.getLogger("sluice")
_T = TypeVar("_T")

_PROBE_SECONDS = 0.25


class Shards:
    def __init__(self, addresses: Sequence[str], *, quiet: bool = False) -> None:
        self.connections = [Connection(address) for address in addresses]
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
        self._closed.set()
        for connection in self.connections:
            connection.close()

    @property
    def down(self) -> list[str]:
        return [connection.address for connection in self._down.copy()]

    def each(
        self, call: Callable[[Connection], _T], among: Iterable[Connection] | None = None
    ) -> dict[Connection, _T]:
        """The result from each shard that answers. Raises `Unavailable` if none does."""
        results, error = {}, Unavailable(f"No server at {self.address} answers.")
        for connection in self.connections if among is None else among:
            if connection not in self._down:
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
        threading.Thread(target=self._await_return, args=(connection,), daemon=True).start()

    def _await_return(self, connection: Connection) -> None:
        if not self._quiet:
            _log.warning(
                "The shard at %s does not answer. Going on without it.", connection.address
            )
        while not self._closed.wait(_PROBE_SECONDS):
            with contextlib.suppress(SluiceError, ValueError):  # The latter once it is closed.
                connection.tables()
                self._down.discard(connection)
                if not self._quiet:
                    _log.info("The shard at %s has joined.", connection.address)
                return
