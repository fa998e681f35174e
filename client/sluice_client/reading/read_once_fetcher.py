"""Takes blocks out of a read-once table without losing one, and without hanging."""

import collections
import contextlib
import threading
import time
from typing import Any

from sluice_client.errors import SluiceError
from sluice_client.network.connection import Connection
from sluice_client.waiting import Wait

_RACE_SECONDS = 2.0


class ReadOnceFetcher:
    """Such a call can have no time-out, so a thread makes it, and keeps whatever comes late."""

    def __init__(self, connection: Connection, table: str) -> None:
        self._connection, self._table = connection, table
        self._taken: collections.deque[Any] = collections.deque()
        self._thread: threading.Thread | None = None

    def take(self, most: int = 2**30) -> list[Any]:
        """The chunks of up to `most` blocks. Empty only if the table is."""
        wait = Wait(f"blocks from {self._connection.address}")
        while not self._taken and self._ask(most):
            count, changed_at = 0, time.monotonic()
            while self._thread is not None and self._thread.is_alive():
                self._thread.join(0.1)
                wait.check()
                if len(self._taken) != count:
                    count, changed_at = len(self._taken), time.monotonic()
                elif time.monotonic() - changed_at > _RACE_SECONDS and not self._size():
                    return self._hand_over()  # Another reader got there first.
        return self._hand_over()

    def _ask(self, most: int) -> bool:
        size = self._size()
        if size and (self._thread is None or not self._thread.is_alive()):
            self._thread = threading.Thread(target=self._read, args=(min(size, most),), daemon=True)
            self._thread.start()
        return size > 0

    def _read(self, count: int) -> None:
        with contextlib.suppress(SluiceError):  # The next `_size` meets it too.
            for chunk in self._connection.take(self._table, count):
                self._taken.append(chunk)

    def _size(self) -> int:
        return self._connection.tables()[self._table].size

    def _hand_over(self) -> list[Any]:
        return [self._taken.popleft() for _ in range(len(self._taken))]
