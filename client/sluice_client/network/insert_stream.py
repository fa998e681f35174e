"""The streaming call through which items are inserted into a server's tables."""

import queue
import threading
from collections.abc import Callable, Iterator
from typing import Any

from typing_extensions import Self

from sluice_client.errors import SluiceError, Unavailable
from sluice_client.waiting import Wait
from sluice_client.wire import reverb_protocol

from .channel import ReconnectingChannel, RpcError

_MOST_BYTES_JOINED = 1 << 20
_CHECK_SECONDS = 0.1  # How often a long wait looks at its deadline, and for a stop.


class InsertStream:
    """Sends items to a server in order, and counts those that it has not yet confirmed.

    Get one from `Connection.open_inserts`. After a failure, open another and send again.

    The owner's thread calls `send` and `wait`. A thread of gRPC's empties `_requests`. The stream's
    own thread receives the confirmations, until the call ends. `_changed` guards `pending` and
    `_error`.

    Attributes:
        pending: The number of items that have been sent and not confirmed.
    """

    def __init__(self, channel: ReconnectingChannel) -> None:
        self.pending = 0
        self._channel = channel
        self._requests: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()  # None ends them.
        self._changed = threading.Condition()
        self._error: SluiceError | None = None
        start_call = channel.prepare().stream_stream(reverb_protocol.SERVICE + "InsertStream")
        self._call = start_call(self._outgoing_requests())
        threading.Thread(
            target=self._receive_confirmations, name="sluice-confirm", daemon=True
        ).start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def send(self, request: Any) -> None:
        """Queues an `InsertRequest`, without blocking.

        Requests that queue up are merged into one, and so are their lists of the chunks that the
        server should keep for later items. After a request that has such a list, call `wait`
        before sending the next.
        """
        self.send_serialized(request.SerializeToString(), len(request.items))

    def send_serialized(self, request: bytes, item_count: int) -> None:
        """Does as `send` does, for a serialized request that has so many items."""
        with self._changed:
            self.pending += item_count
        self._requests.put(request)

    def wait(self, timeout_seconds: float, most_pending: int = 0) -> bool:
        """Blocks until at most `most_pending` items are unconfirmed. Returns False at the time-out.

        Raises `Unavailable` if the stream has broken, and another `SluiceError` if the server
        refused an item.
        """
        return self._wait_until(lambda: self.pending <= most_pending, timeout_seconds)

    def wait_until_confirmed(self, wait: Wait) -> None:
        """Blocks until the tables hold every item, or until `wait` or the stream raises."""
        while not self.wait(_CHECK_SECONDS):
            wait.check()

    def wait_for_room(self, timeout_seconds: float) -> bool:
        """Like `wait`, but only until gRPC has taken all that was queued.

        This paces requests that have chunks and no item, which the server does not confirm.
        """
        return self._wait_until(self._requests.empty, timeout_seconds)

    def close(self) -> None:
        """Cancels the call without waiting. Unconfirmed items may or may not have arrived."""
        self._call.cancel()

    def _wait_until(self, condition: Callable[[], bool], timeout_seconds: float) -> bool:
        with self._changed:
            done = self._changed.wait_for(
                lambda: self._error is not None or condition(), timeout_seconds
            )
            if self._error is not None:
                raise self._error
            return done

    def _outgoing_requests(self) -> Iterator[bytes]:
        # Protobuf messages merge when joined, so a backlog leaves as one request.
        while (request := self._requests.get()) is not None:
            parts = [request]
            size = len(request)
            while size < _MOST_BYTES_JOINED and not self._requests.empty():
                request = self._requests.get()
                if request is None:
                    return
                parts.append(request)
                size += len(request)
            with self._changed:
                self._changed.notify_all()
            yield b"".join(parts)

    def _receive_confirmations(self) -> None:
        error: SluiceError = Unavailable("The server ended the stream.")
        try:
            for response in self._call:
                confirmed_keys = reverb_protocol.InsertResponse.FromString(response).keys
                with self._changed:
                    self.pending -= len(confirmed_keys)
                    self._changed.notify_all()
        except RpcError as cause:
            error = self._channel.handle_failure(cause)
        with self._changed:
            self._error = error
            self._changed.notify_all()
        self._requests.put(None)
