"""Takes blocks out of a read-once table without losing one, and without hanging."""

import collections
import logging
import threading
import time
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from sluice_client.errors import Unavailable
from sluice_client.waiting import Wait

_log = logging.getLogger("sluice")

_ALL_BLOCKS = 2**30
_POLL_SECONDS = 0.1
_SILENCE_SECONDS = 5.0
_MOST_FAILED_REQUESTS = 3


class TableStatus(NamedTuple):
    """What a server says about one of its tables."""

    size: int  # How many items the table holds.
    start_id: bytes  # It is new at each start of the server.


class ReadOnceFetcher:
    """Fetches blocks from a table that gives each one out once, however late they arrive.

    A block has left the table before it arrives, so giving up on a request would lose it. The
    request therefore has no deadline and runs in a thread, and blocks that arrive late are kept for
    the next `take`. The table counts as empty only when no request is under way. Blocks can still
    be lost on a connection that breaks, as Reverb cannot send them again. That is logged.

    One thread at a time calls `take`. The request's thread only appends to `_arrived` and
    `_failures`, and sets `_missing_count`. It ends at the answer, or when the connection closes.

    Args:
        address: The server's address, for messages.
        table_status: Asks the server about the table.
        request_blocks: Yields the given number of blocks, or fewer if the table runs out.
        silence_seconds: How long a request may bring nothing before `take` stops waiting for it.
    """

    def __init__(
        self,
        address: str,
        table_status: Callable[[], TableStatus],
        request_blocks: Callable[[int], Iterable[Any]],
        silence_seconds: float = _SILENCE_SECONDS,
    ) -> None:
        self._address = address
        self._table_status = table_status
        self._request_blocks = request_blocks
        self._silence_seconds = silence_seconds
        self._arrived: collections.deque[Any] = collections.deque()
        self._failures: list[Exception] = []
        self._request: threading.Thread | None = None
        self._start_id = b""  # That of the server to which the request went.
        self._missing_count = 0  # The blocks that a failed request asked for and did not get.

    @property
    def is_idle(self) -> bool:
        """Whether every block that it asked for has been handed over, or reported missing."""
        # In this order, as the request notes its outcome before it ends.
        has_ended = self._request is None or not self._request.is_alive()
        return has_ended and not self._arrived and not self._missing_count

    def take(self, most: int = _ALL_BLOCKS) -> list[Any]:
        """Returns up to `most` blocks: those that came late, or else new ones, for which it waits.

        The list is empty only if the table is, and no block is on its way. Raises `Unavailable` if
        the server does not answer or its blocks are overdue. A later call then gets those.
        """
        wait = Wait(f"blocks from {self._address}")
        self._failures.clear()
        self._await_request(wait)
        has_asked = False
        while not self._arrived:
            self._raise_if_hopeless()
            if has_asked:
                wait.pause()
            table = self._table_status()
            self._report_missing(table)
            if not table.size:
                break
            self._start_request(min(table.size, most), table.start_id)
            has_asked = True
            self._await_request(wait)
        return self.take_arrived(most)

    def take_arrived(self, most: int = _ALL_BLOCKS) -> list[Any]:
        """Returns up to `most` blocks that have come late, without a call to the server."""
        # The request may append meanwhile, so copying the deque and clearing it could lose a block.
        return [self._arrived.popleft() for _ in range(min(len(self._arrived), most))]

    def _start_request(self, count: int, start_id: bytes) -> None:
        self._start_id = start_id
        self._request = threading.Thread(target=self._receive, args=(count,), daemon=True)
        self._request.start()

    def _await_request(self, wait: Wait) -> None:
        """Waits until no request is under way, or until one that brought blocks falls silent."""
        arrived_count = len(self._arrived)
        last_arrival = time.monotonic()
        while self._request is not None and self._request.is_alive():
            if len(self._arrived) != arrived_count:
                arrived_count = len(self._arrived)
                last_arrival = time.monotonic()
            elif time.monotonic() - last_arrival > self._silence_seconds:
                if not self._arrived:
                    self._forget_request_or_raise()
                return
            wait.check()
            self._request.join(_POLL_SECONDS)

    def _forget_request_or_raise(self) -> None:
        """Gives up on a silent request only if the server that it went to is gone."""
        if self._table_status().start_id == self._start_id:
            raise Unavailable(f"Blocks from the server at {self._address} are overdue.")
        self._request = None  # Behind a proxy, a call to a dead server can stay open for ever.

    def _raise_if_hopeless(self) -> None:
        """Raises the last request's error, unless another try may well succeed."""
        if not self._failures:
            return
        error = self._failures[-1]
        if len(self._failures) >= _MOST_FAILED_REQUESTS or not isinstance(error, Unavailable):
            raise error

    def _report_missing(self, table: TableStatus) -> None:
        """Warns if the last request failed although its server lived on."""
        if self._missing_count and table.start_id == self._start_id:
            _log.warning(
                "The connection to %s broke during a request for %d blocks of a read-once table. "
                "Any of them that the server had already sent are lost. Check the network.",
                self._address,
                self._missing_count,
            )
        self._missing_count = 0

    def _receive(self, count: int) -> None:
        received = 0
        try:
            for block in self._request_blocks(count):
                self._arrived.append(block)
                received += 1
        except Unavailable as error:
            self._missing_count = count - received
            self._failures.append(error)
        except Exception as error:
            self._failures.append(error)
