"""Takes items from the inbox, the Reverb queue into which all clients insert their messages."""

import queue
import secrets
import threading
from collections.abc import Iterator
from typing import Any, Self

from sluice_client.errors import DataError
from sluice_client.network.connection import Connection
from sluice_client.wire import chunks
from sluice_client.wire.message import LARGE_MESSAGE_BYTES

_MOST_ITEMS_AT_ONCE = 64
_MOST_ITEMS_FETCHED_AHEAD = 32
_ITEMS_PER_REQUEST = 1 << 30  # So many that one request lasts as long as the server.
_CHECK_SECONDS = 0.1  # How often a wait for room in the queue looks whether the inbox has ended.


class Inbox:
    """Gives the inbox table's items in order, with a time-out that loses none.

    Reverb drops the items in flight when a sample times out. So a thread of the inbox's own makes
    a request with no deadline, and passes what it gets through a queue. That thread starts on
    entering the context. Leaving the context ends it, unless it is waiting for Reverb, in which
    case closing the connection does. One other thread calls `take`, and any thread may call `end`.
    """

    def __init__(self, connection: Connection, table: str | None = None) -> None:
        self._connection = connection
        self._table = table or connection.buffer_tables.inbox
        self._closed = False
        self._has_taken_end_marker = False
        self._end_marker = secrets.token_bytes(16)
        # Holds the items, and last the exception that ended the fetching, if one did.
        self._fetched: queue.Queue[bytes | Exception] = queue.Queue(_MOST_ITEMS_FETCHED_AHEAD)
        self._large_item_taken = threading.Event()

    def __enter__(self) -> Self:
        threading.Thread(target=self._fetch, name="sluice-inbox", daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._closed = True

    @property
    def ended(self) -> bool:
        """Whether it has no more to give: `take` has got as far as `end`, or it has been closed."""
        return self._has_taken_end_marker or self._closed

    def end(self) -> None:
        """Ends the inbox behind the items that are in it, without waiting for them to be taken."""
        self._connection.open_inserts().send(chunks.bytes_request(self._table, self._end_marker))

    def take(self, timeout_seconds: float) -> Iterator[bytes | DataError]:
        """Waits until an item comes or the time is up, and yields it with some that follow it.

        An item that is not a byte string is yielded as a `DataError`. A failure to fetch is raised.
        """
        for taken in range(_MOST_ITEMS_AT_ONCE):
            try:
                item = self._fetched.get(block=taken == 0, timeout=timeout_seconds)
            except queue.Empty:
                return
            if isinstance(item, DataError):
                yield item
            elif isinstance(item, Exception):
                raise item
            elif item == self._end_marker:
                self._has_taken_end_marker = True
                return
            else:
                if len(item) >= LARGE_MESSAGE_BYTES:
                    self._large_item_taken.set()
                yield item

    def _fetch(self) -> None:
        try:
            while not self.ended:
                for chunk in self._connection.take(self._table, _ITEMS_PER_REQUEST):
                    self._pass_on(chunk)
                    if self.ended:
                        return
        except Exception as error:
            self._put_unless_ended(error)

    def _pass_on(self, chunk: Any) -> None:
        """Queues a chunk's bytes. If they are many, it then waits until they have been taken."""
        try:
            data = chunks.read_bytes(chunk)[0]
        except DataError as error:
            self._put_unless_ended(error)
            return
        self._large_item_taken.clear()
        self._put_unless_ended(data)
        if len(data) >= LARGE_MESSAGE_BYTES:
            while not (self.ended or self._large_item_taken.wait(_CHECK_SECONDS)):
                pass

    def _put_unless_ended(self, item: bytes | Exception) -> None:
        """Waits for room in the queue, which never comes if the caller of `take` has failed."""
        while not self.ended:
            try:
                self._fetched.put(item, timeout=_CHECK_SECONDS)
            except queue.Full:
                continue
            return
