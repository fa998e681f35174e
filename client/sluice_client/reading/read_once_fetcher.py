"""Takes blocks out of a read-once table without losing one, and without hanging."""

import collections
import contextlib
import threading
import time
from collections.abc import Callable, Iterable
from typing import Any, Self

from sluice_client.errors import SluiceError
from sluice_client.network.connection import Connection
from sluice_client.waiting import Wait

_ALL_BLOCKS = 2**30
_POLL_SECONDS = 0.1
_SILENCE_SECONDS = 2.0


class ReadOnceFetcher:
    """Fetches blocks from a table that gives each one out once, without losing any.

    Reverb drops the items in flight when a sample times out. So the request has no deadline and
    runs in a thread, and blocks that arrive late are kept for the next `take`.

    One thread at a time calls `take`. The request's thread only appends to `_arrived`. It ends when
    it has all that it asked for, or when the owner of the connection closes that.

    Args:
        address: The server's address, for messages.
        table_size: Returns how many blocks the table holds.
        request_blocks: Yields the given number of blocks, and waits until the table has them.
        silence_seconds: How long a request may bring nothing from an empty table before `take`
            concludes that another reader got there first.
    """

    def __init__(
        self,
        address: str,
        table_size: Callable[[], int],
        request_blocks: Callable[[int], Iterable[Any]],
        silence_seconds: float = _SILENCE_SECONDS,
    ) -> None:
        self._address = address
        self._table_size = table_size
        self._request_blocks = request_blocks
        self._silence_seconds = silence_seconds
        self._arrived: collections.deque[Any] = collections.deque()
        self._request: threading.Thread | None = None

    @classmethod
    def for_table(cls, connection: Connection, table: str) -> Self:
        """Makes a fetcher whose blocks are the Reverb chunks of `table` on one server."""
        return cls(
            connection.address,
            table_size=lambda: connection.tables()[table].size,
            request_blocks=lambda count: connection.take(table, count),
        )

    def take(self, most: int = _ALL_BLOCKS) -> list[Any]:
        """Returns the blocks that arrived late, or else asks for up to `most` and waits for them.

        The list is empty only if the table is. Raises `Unavailable` if the server does not answer,
        and then keeps what has arrived for the next call.
        """
        wait = Wait(f"blocks from {self._address}")
        while not self._arrived:
            size = self._table_size()
            if not size:
                break
            request = self._ensure_request(min(size, most))
            if not self._await_request(request, wait):
                break
        # The request may append meanwhile, so copying the deque and clearing it could lose a block.
        return [self._arrived.popleft() for _ in range(len(self._arrived))]

    def _ensure_request(self, count: int) -> threading.Thread:
        """Returns the request that is still open, or else starts one for `count` blocks."""
        if self._request is None or not self._request.is_alive():
            self._request = threading.Thread(target=self._receive, args=(count,), daemon=True)
            self._request.start()
        return self._request

    def _await_request(self, request: threading.Thread, wait: Wait) -> bool:
        """Waits until the request ends. Returns False if another reader took its blocks."""
        arrived_count = 0
        last_arrival = time.monotonic()
        while request.is_alive():
            request.join(_POLL_SECONDS)
            wait.check()
            if len(self._arrived) != arrived_count:
                arrived_count = len(self._arrived)
                last_arrival = time.monotonic()
            elif time.monotonic() - last_arrival > self._silence_seconds and not self._table_size():
                return False
        return True

    def _receive(self, count: int) -> None:
        # The caller of `take` meets the same error when it next asks for the table's size.
        with contextlib.suppress(SluiceError):
            for block in self._request_blocks(count):
                self._arrived.append(block)
