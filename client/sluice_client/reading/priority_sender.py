"""Sends new priorities to the servers from a thread, so that training never waits for them."""

import contextlib
import functools
import itertools
import threading

import numpy as np
from typing_extensions import Self

from sluice_client.errors import DataError, SluiceError, Unavailable
from sluice_client.interrupt_safe import AutoResetEvent
from sluice_client.network.connection import Connection
from sluice_client.network.shards import Shards
from sluice_client.wire import chunks, priorities

_CONFIRM_SECONDS = 5.0
_IDLE_SECONDS = 1.0  # The thread looks this often unasked, as Ctrl-C can cut off its wake-up.


def mean_by_block(keys: np.ndarray, values: np.ndarray) -> dict[int, float]:
    """Turns the priorities of windows into one for each block: the mean of those with its key.

    Raises `DataError` if the two shapes differ, or if a value cannot be a priority.
    """
    keys = np.asarray(keys, np.int64)
    values = np.asarray(values, np.float64)
    if keys.shape != values.shape:
        raise DataError(
            f"There are {keys.shape} keys for {values.shape} priorities. Give one for each key."
        )
    priorities.check(values)
    block_keys, block_of_value = np.unique(keys.ravel(), return_inverse=True)
    means = np.bincount(block_of_value, values.ravel()) / np.bincount(block_of_value)
    return dict(zip(block_keys.tolist(), means.tolist(), strict=True))


class PrioritySender:
    """Delivers blocks' new priorities to every shard in the background.

    A newer priority replaces one for the same block that has not left yet. What is sent while a
    server is down is dropped, because its blocks have other keys after a restart.

    Any thread may call `send`, which adds to `_unsent`. The sender's own thread takes all of that
    and makes the calls. `_lock` guards `_unsent`, and is not held during a call.
    """

    def __init__(self, shards: Shards) -> None:
        self._shards = shards
        self._unsent: dict[int, float] = {}
        self._lock = threading.Lock()
        self._wake_up = AutoResetEvent()
        self._closed = False
        self._thread = threading.Thread(target=self._deliver_until_closed, daemon=True)
        self._thread.start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def send(self, keys: np.ndarray, values: np.ndarray) -> None:
        """Queues the priorities that `mean_by_block` makes of these, without blocking.

        If that raises `DataError`, nothing is queued.
        """
        by_block = mean_by_block(keys, values)
        with self._lock:
            self._unsent.update(by_block)
        self._wake_up.set()

    def close(self) -> None:
        """Ends the thread, and waits for a few seconds at most while it delivers what is left."""
        self._closed = True
        self._wake_up.set()
        self._thread.join(_CONFIRM_SECONDS)

    def _deliver_until_closed(self) -> None:
        while by_block := self._take_unsent():
            update = priorities.encode(np.array(list(by_block)), np.array(list(by_block.values())))
            # gRPC raises ValueError for a call on a channel that has just been closed.
            with contextlib.suppress(SluiceError, ValueError):
                # Every shard gets the whole update, and takes the keys that it knows.
                self._shards.each(functools.partial(_deliver, update))

    def _take_unsent(self) -> dict[int, float]:
        """Waits for priorities, and takes up to one update's. It takes none only after `close`."""
        while not (self._unsent or self._closed):
            self._wake_up.wait(_IDLE_SECONDS)
        with self._lock:
            entries = iter(self._unsent.items())
            taken = dict(itertools.islice(entries, priorities.MOST_ENTRIES))
            self._unsent = dict(entries)
        return taken


def _deliver(update: bytes, connection: Connection) -> None:
    with connection.open_inserts() as stream:
        stream.send(chunks.bytes_request(connection.buffer_tables.inbox, update))
        if not stream.wait(_CONFIRM_SECONDS):
            raise Unavailable(f"The server at {connection.address} did not take new priorities.")
