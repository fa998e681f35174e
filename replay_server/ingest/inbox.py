"""Takes messages from the inbox table, in order, so that ingest can wait with a time-out."""

import queue
import secrets
import threading
from collections.abc import Iterator
from typing import Any

from sluice_client.errors import DataError
from sluice_client.network.connection import Connection
from sluice_client.wire import chunks
from sluice_client.wire.tables import INBOX

_MOST_AT_ONCE = 64


class Inbox:
    def __init__(self, connection: Connection) -> None:
        self.ended = False
        self._connection = connection
        self._end_mark = secrets.token_bytes(16)
        self._taken: queue.Queue[Any] = queue.Queue(maxsize=32)
        threading.Thread(target=self._take, name="sluice-inbox", daemon=True).start()

    def end(self) -> None:
        """Ends the inbox behind the messages that are in it now."""
        self._connection.open_inserts().send(chunks.bytes_request(INBOX, self._end_mark))

    def messages(self, timeout_seconds: float) -> Iterator[bytes | DataError]:
        """Waits for one message, and yields it with some of those that have also arrived."""
        for count in range(_MOST_AT_ONCE):
            try:
                taken = self._taken.get(block=count == 0, timeout=timeout_seconds)
            except queue.Empty:
                return
            if isinstance(taken, Exception):
                raise taken
            try:
                data = chunks.read_bytes(taken)[0]
            except DataError as error:
                yield error
                continue
            if data == self._end_mark:
                self.ended = True
                return
            yield data

    def _take(self) -> None:
        try:
            while not self.ended:
                for chunk in self._connection.take(INBOX, 1 << 30):
                    if self.ended:
                        return
                    self._taken.put(chunk)
        except Exception as error:
            if not self.ended:
                self._taken.put(error)
