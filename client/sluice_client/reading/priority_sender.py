"""Sends new priorities to the servers from a thread, so that training never waits for them."""

import contextlib
import threading

import numpy as np

from sluice_client.errors import DataError, SluiceError, Unavailable
from sluice_client.network.connection import Connection
from sluice_client.network.shards import Shards
from sluice_client.wire import chunks, priorities
from sluice_client.wire.tables import INBOX

_CONFIRM_SECONDS = 5.0


class PrioritySender:
    """What is sent while a server is down is dropped: its keys die with it."""

    def __init__(self, shards: Shards) -> None:
        self._shards = shards
        self._waiting: dict[int, float] = {}
        self._changed = threading.Condition()
        self._closed = False
        self._thread: threading.Thread | None = None

    def send(self, keys: np.ndarray, values: np.ndarray) -> None:
        """A block whose key comes several times gets the mean of its values."""
        keys, values = np.asarray(keys, np.int64), np.asarray(values, np.float64)
        if keys.shape != values.shape:
            raise DataError(f"There are {keys.shape} keys for {values.shape} priorities.")
        priorities.check(values)
        blocks, inverse = np.unique(keys.ravel(), return_inverse=True)
        means = np.bincount(inverse, values.ravel()) / np.bincount(inverse)
        with self._changed:
            self._waiting.update(zip(blocks.tolist(), means.tolist(), strict=True))
            self._changed.notify()
            if self._thread is None:
                self._thread = threading.Thread(target=self._run, daemon=True)
                self._thread.start()

    def close(self) -> None:
        with self._changed:
            self._closed = True
            self._changed.notify()
        if self._thread is not None:
            self._thread.join(_CONFIRM_SECONDS)

    def _run(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._waiting or self._closed)
                waiting, self._waiting = self._waiting, {}
            if not waiting:
                return
            data = priorities.encode(np.array(list(waiting)), np.array(list(waiting.values())))
            # Each shard takes the keys that it knows.
            with contextlib.suppress(SluiceError, ValueError):  # The latter once it is closed.
                self._shards.each(lambda shard: _deliver(shard, data))  # noqa: B023


def _deliver(connection: Connection, data: bytes) -> None:
    with contextlib.closing(connection.open_inserts()) as stream:
        stream.send(chunks.bytes_request(INBOX, data))
        if not stream.wait(_CONFIRM_SECONDS):
            raise Unavailable(f"The server at {connection.address} did not take new priorities.")
