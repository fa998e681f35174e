"""Sends batches of items to a Reverb server, and sends them again if the connection breaks."""

import threading
from collections.abc import Sequence
from typing import Self

from sluice_client.errors import Unavailable
from sluice_client.network.connection import Connection
from sluice_client.network.insert_stream import InsertStream
from sluice_client.waiting import Wait

from .batch import ItemBatch

_CHECK_SECONDS = 0.2  # The longest that a wait blocks before it looks at its deadline again.


class ItemSender:
    """Delivers batches over one stream, which it replaces when it breaks.

    A batch must be confirmed before the next is given, since the server then drops the chunks that
    the batch does not ask it to keep. If a wait is interrupted, wait for the same batch again.

    Threads: several threads may wait for the same batch, and whichever finds it unsent sends it.
    `_lock` guards `_stream` and the record of what was sent on it. It is held to queue a request,
    which does not block, and never while connecting or waiting for the server.

    Args:
        tables: The tables to name in reports of a long wait.

    Attributes:
        closed: Whether `close` has been called.
    """

    def __init__(self, address: str, tables: Sequence[str]) -> None:
        self.closed = False
        self._connection = Connection(address)
        self._destination = f"{' and '.join(tables)} at {address}"
        self._stream: InsertStream | None = None
        self._lock = threading.RLock()  # A signal handler may flush in the middle of a flush.

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def deliver(self, batch: ItemBatch | None, timeout_seconds: float | None) -> None:
        """Blocks until the batch, if there is one, is in its tables.

        Raises:
            WaitTimeout: That has taken `timeout_seconds`.
            Unavailable: Another thread has closed the sender.
            SluiceError: The server refused an item, for example because it lacks the table.
        """
        if batch is None or batch.is_confirmed:
            return
        wait = Wait(
            f"{self._destination} to take items",
            timeout_seconds=timeout_seconds,
            advice="The server is down, or a rate limiter is waiting for a reader.",
        )
        while not self.try_to_deliver(batch, _CHECK_SECONDS):
            if self.closed:
                raise Unavailable(f"The observer was closed before {self._destination} took items.")
            wait.pause()

    def try_to_deliver(self, batch: ItemBatch | None, seconds: float) -> bool:
        """Sends the batch unless it is under way, and waits at most `seconds` for the server.

        Returns whether the batch, if there is one, is in its tables. Raises `SluiceError` if the
        server refused an item.
        """
        if batch is None or batch.is_confirmed:
            return True
        stream = self._stream
        try:
            stream = stream or self._open_stream()
            with self._lock:
                # Another thread may have seen the batch confirmed, or seen this stream break.
                is_unsent = not batch.is_confirmed and batch.stream is not stream
                if is_unsent and stream is self._stream:
                    stream.send(batch.request_for(stream))
            if stream.wait(seconds):
                batch.is_confirmed = True
        except Unavailable:
            with self._lock:
                if stream is self._stream:
                    self._stream = None
        return batch.is_confirmed

    def close(self) -> None:
        """Closes the connection at once, whatever has not been confirmed."""
        self.closed = True
        self._connection.close()

    def _open_stream(self) -> InsertStream:
        """Returns a new stream, or the one that another thread has opened in the meantime."""
        try:
            opened = self._connection.open_inserts()
        except ValueError as error:  # gRPC raises this if another thread closes the connection.
            raise Unavailable(str(error)) from None
        with self._lock:
            if self._stream is None:
                self._stream = opened
            stream = self._stream
        if stream is not opened:
            opened.close()
        return stream
