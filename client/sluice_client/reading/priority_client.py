"""Sends new priorities to the servers of a buffer, and asks them for those of drawn blocks.

A block is a run of rows, and a row is one time step of one environment.
"""

import collections
import contextlib
import secrets
import threading
import time
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
from typing_extensions import Self

from sluice_client.errors import DataError, SluiceError, Unavailable
from sluice_client.interrupt_safe import AutoResetEvent
from sluice_client.network.connection import Connection
from sluice_client.network.insert_stream import InsertStream
from sluice_client.network.shards import Shards
from sluice_client.wire import chunks, priorities, priority_exchange
from sluice_client.wire.priority_exchange import NO_QUESTION, NO_UPDATES, Question, Reply, Updates

_SEND_SECONDS = 0.1
_CONFIRM_SECONDS = 5.0
_REPLY_SECONDS = 10.0
_SHARE_OF_WAIT_BETWEEN_POLLS = 1 / 4
_LONGEST_POLL_SECONDS = 0.1
_MOST_UNCONFIRMED_REQUESTS = 100  # A server with more is taken to be down.


class BlockQuery(NamedTuple):
    """The blocks that a `Question` is about, which describes these fields."""

    first_arrivals: np.ndarray
    block_keys: np.ndarray
    is_start: np.ndarray


NO_BLOCKS = BlockQuery(NO_QUESTION.first_arrivals, NO_QUESTION.block_keys, NO_QUESTION.is_start)


def checked_updates(keys: Any, values: Any) -> Updates:
    """Returns a flat copy of new priorities and their keys.

    Raises `DataError` if the two shapes differ, or if a value cannot be a priority.
    """
    keys = np.asarray(keys)
    values = np.asarray(values, np.float64)
    if keys.shape != values.shape:
        raise DataError(
            f"There are {keys.shape} keys for {values.shape} priorities. Give one for each key."
        )
    priorities.check(values)
    return Updates(keys.astype(np.int64).ravel(), values.astype(np.float32).ravel())


class PriorityClient:
    """One reader's line to the priorities on every shard. Training never waits for it to send.

    Updates leave in order, within 0.1 s or with the next question. Every shard gets them all, and
    takes the keys that it knows. Those for a server that is down are dropped, because its steps
    have other keys after a restart.

    Any thread may call `send`, which adds to the deque `_unsent`. The client's own thread empties
    that, and so does the one thread that is in `ask`. `_sending` keeps them in order, and guards
    `_streams`. It is held only while requests are queued, which does not block.
    """

    def __init__(self, shards: Shards) -> None:
        self._shards = shards
        self._reader_id = secrets.randbits(64)
        self._unsent: collections.deque[Updates] = collections.deque()
        self._streams: dict[Connection, InsertStream] = {}
        self._sending = threading.Lock()
        self._closing = AutoResetEvent()
        self._thread = threading.Thread(
            target=self._send_until_closed, name="sluice-priorities", daemon=True
        )
        self._thread.start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def send(self, keys: Any, values: Any) -> None:
        """Queues new priorities without blocking. If `checked_updates` raises, it queues none."""
        self._unsent.append(checked_updates(keys, values))

    def ask(self, queries: Mapping[Connection, BlockQuery]) -> dict[Connection, Reply]:
        """Waits for the replies of these shards, which apply all the updates so far before that.

        Raises `Unavailable` if none replies within 10 s.
        """
        question_id = secrets.randbits(64) | 1
        questions = {
            shard: Question(self._reader_id, question_id, *query)
            for shard, query in queries.items()
        }
        streams = self._send_requests(questions)

        def await_reply(shard: Connection) -> Reply:
            if shard not in streams:
                raise Unavailable(f"The server at {shard.address} does not answer.")
            return _await_reply(shard, streams[shard], question_id)

        return self._shards.each(await_reply, questions)

    def close(self) -> None:
        """Ends the thread, and waits for a few seconds at most while it delivers what is left."""
        self._closing.set()
        self._thread.join(_CONFIRM_SECONDS)

    def _send_until_closed(self) -> None:
        while not self._closing.wait(_SEND_SECONDS):
            self._send_requests({})
        for stream in self._send_requests({}).values():
            with contextlib.suppress(SluiceError):
                stream.wait(_CONFIRM_SECONDS)

    def _send_requests(
        self, questions: Mapping[Connection, Question]
    ) -> dict[Connection, InsertStream]:
        """Queues the unsent updates and then the questions, and returns the streams that it has."""
        with self._sending:
            *earlier, last = list(self._take_unsent()) or [NO_UPDATES]
            down = self._shards.down
            for shard in self._shards.connections:
                requests = [(updates, NO_QUESTION) for updates in earlier]
                if len(last.keys) or shard in questions:
                    requests.append((last, questions.get(shard, NO_QUESTION)))
                if requests and shard.address not in down:
                    self._send_to(shard, requests)
            return dict(self._streams)

    def _take_unsent(self) -> Iterator[Updates]:
        """Joins the unsent updates, and yields them in as few parts as a server allows."""
        taken = [self._unsent.popleft() for _ in range(len(self._unsent))]
        keys, values = map(np.concatenate, zip(NO_UPDATES, *taken, strict=True))
        for first in range(0, len(keys), priorities.MOST_ENTRIES):
            part = slice(first, first + priorities.MOST_ENTRIES)
            yield Updates(keys[part], values[part])

    def _send_to(self, shard: Connection, requests: list[tuple[Updates, Question]]) -> None:
        if shard in self._streams and not _is_working(self._streams[shard]):
            self._streams.pop(shard).close()
        # gRPC raises ValueError for a call on a channel that has just been closed.
        with contextlib.suppress(SluiceError, ValueError):
            if shard not in self._streams:
                self._streams[shard] = shard.open_inserts()
            for updates, question in requests:
                data = priority_exchange.encode_request(updates, question)
                request = chunks.bytes_request(shard.buffer_tables.priority_inbox, data)
                self._streams[shard].send(request)


def _is_working(stream: InsertStream) -> bool:
    try:
        return stream.wait(timeout_seconds=0, most_pending=_MOST_UNCONFIRMED_REQUESTS)
    except SluiceError:
        return False


def _await_reply(shard: Connection, stream: InsertStream, question_id: int) -> Reply:
    began = time.monotonic()
    stream.wait(_REPLY_SECONDS)  # No reply can come before the question has arrived.
    while (waited := time.monotonic() - began) < _REPLY_SECONDS:
        time.sleep(min(waited * _SHARE_OF_WAIT_BETWEEN_POLLS, _LONGEST_POLL_SECONDS))
        chunk = shard.peek(shard.buffer_tables.priority_replies, _REPLY_SECONDS)
        published = [] if chunk is None else chunks.read_bytes(chunk)
        reply = priority_exchange.find_reply(question_id, published)
        if reply is not None:
            return reply
        stream.wait(timeout_seconds=0)  # It raises if the server has restarted.
    raise Unavailable(f"The server at {shard.address} did not say what its priorities are.")
