"""A Reverb client on grpcio: every call has a deadline or can be left."""

import collections
import contextlib
import os
import queue
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, Self

# gRPC logs routine events, such as a peer that went away, unless told before it is imported.
os.environ.setdefault("GRPC_VERBOSITY", "NONE")

import grpc

from sluice_client.errors import ConfigError, SluiceError, Unavailable
from sluice_client.wire import reverb_protocol as wire

_CALL_SECONDS = 5.0
_PROBE_SECONDS = 0.2
_MOST_BYTES_JOINED = 1 << 20
_CHANNEL_OPTIONS = (
    ("grpc.max_receive_message_length", -1),
    ("grpc.max_send_message_length", -1),
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 500),
    # A host that vanishes sends no reset, and may come back at another address. With keepalive,
    # gRPC drops a connection whose data goes unacknowledged for the time-out, and resolves anew.
    ("grpc.keepalive_time_ms", 600_000),  # Reverb hangs up on pings under five minutes apart.
    ("grpc.keepalive_timeout_ms", 10_000),
    ("grpc.dns_min_time_between_resolutions_ms", 1000),
    ("grpc.min_reconnect_backoff_ms", 3000),
    ("grpc.use_local_subchannel_pool", 1),
    ("grpc.enable_http_proxy", 0),  # An http_proxy meant for downloads would swallow replay.
    ("grpc.enable_retries", 0),
)
_REFUSALS = (grpc.StatusCode.INVALID_ARGUMENT, grpc.StatusCode.FAILED_PRECONDITION)


class Drawn(NamedTuple):
    chunk: Any  # Its key is the item's too.
    probability: float


class Connection:
    """Calls to one server. Each raises `Unavailable` if the server cannot be reached."""

    def __init__(self, address: str) -> None:
        self.address = address
        self._closed = self._down = False
        # Earlier channels stay open for the calls in them, which a slow server may yet answer.
        self._channels: collections.deque[grpc.Channel] = collections.deque(maxlen=8)
        self._dial()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Also ends the calls that other threads are blocked in."""
        self._closed = True
        for channel in self._channels.copy():
            channel.close()

    def tables(self) -> dict[str, Any]:
        """Each table's `size` and `max_size`, by name."""
        response = wire.InfoResponse.FromString(self._call("ServerInfo", b"", _CALL_SECONDS))
        return {table.name: table for table in response.tables}

    def delete(self, table: str, keys: Sequence[int]) -> None:
        request = wire.MutateRequest(table=table, delete_keys=keys)
        self._call("MutatePriorities", request.SerializeToString(), 60.0)

    def prioritize(self, table: str, priorities: dict[int, float]) -> None:
        """The caller checks them first: a negative one wedges the table."""
        updates = [{"key": key, "priority": value} for key, value in priorities.items()]
        request = wire.MutateRequest(table=table, updates=updates)
        self._call("MutatePriorities", request.SerializeToString(), 60.0)

    def checkpoint(self) -> str:
        """Has Reverb dump its tables, blocks until it has, and returns the folder."""
        return wire.CheckpointResponse.FromString(self._call("Checkpoint", b"", None)).path

    def take(self, table: str, count: int) -> Iterator[Any]:
        """Yields the chunks of `count` items, and blocks until the table has given them all.

        This is the call for tables that give an item out once: a time-out would drop the items
        that are under way.
        """
        request = wire.SampleRequest(table=table, count=count)
        return (drawn.chunk for drawn in self._stream(request, None))

    def peek(self, table: str, timeout_seconds: float) -> Any | None:
        """The chunk of one item, or None if the table is empty."""
        # One item comes in one response, and a call that is not a stream starts no thread.
        request = wire.SampleRequest(table=table, count=1, timeout={"milliseconds": 1})
        response = self._call("SampleStream", request.SerializeToString(), timeout_seconds)
        entries = wire.SampleResponse.FromString(response).entries
        return entries[-1].chunks[-1] if entries else None

    def draw(self, table: str, count: int, timeout_seconds: float) -> Iterator[Drawn]:
        request = wire.SampleRequest(table=table, count=count, timeout={"milliseconds": 1})
        return self._stream(request, timeout_seconds)

    def open_inserts(self) -> "InsertStream":
        self._prepare()
        return InsertStream(self._channel, self._translate)

    def _dial(self) -> None:
        self._channel = grpc.insecure_channel(self.address, _CHANNEL_OPTIONS)
        self._channels.append(self._channel)
        # Reverb finishes a sample request before it notices that no second one follows.
        self._sample = self._channel.unary_stream(wire.SERVICE + "SampleStream")

    def _prepare(self) -> None:
        if self._closed:
            raise Unavailable(f"The connection to {self.address} has been closed.")
        if self._down:
            # gRPC reconnects only while a call waits. Calls that fail at once leave it for 5 s.
            probe = self._channel.unary_unary(wire.SERVICE + "ServerInfo")
            with contextlib.suppress(grpc.RpcError):
                probe(b"", _PROBE_SECONDS, wait_for_ready=True)
                self._down = False

    def _translate(self, error: grpc.RpcError) -> SluiceError:
        if error.code() == grpc.StatusCode.NOT_FOUND:
            return ConfigError(
                f"The server at {self.address} lacks a table: {error.details()} "
                "Check the address, and the tables in the server's config."
            )
        if error.code() in _REFUSALS:
            return SluiceError(f"The server at {self.address} refused a call: {error.details()}")
        if error.code() == grpc.StatusCode.DEADLINE_EXCEEDED and not self._closed:
            self._dial()  # Behind a proxy, a dead connection can stay open for ever.
        self._down = True
        return Unavailable(f"The server at {self.address} did not answer: {error.details()}")

    def _call(self, method: str, request: bytes, timeout_seconds: float | None) -> bytes:
        self._prepare()
        try:
            return self._channel.unary_unary(wire.SERVICE + method)(request, timeout_seconds)
        except grpc.RpcError as error:
            if _found_nothing(error):
                return b""
            raise self._translate(error) from None

    def _stream(self, request: Any, timeout_seconds: float | None) -> Iterator[Drawn]:
        self._prepare()
        try:
            for response in self._sample(request.SerializeToString(), timeout_seconds):
                for entry in wire.SampleResponse.FromString(response).entries:
                    if entry.last:  # Sluice's items have one chunk each.
                        yield Drawn(entry.chunks[-1], entry.info.probability)
        except grpc.RpcError as error:
            if not _found_nothing(error):
                raise self._translate(error) from None


def _found_nothing(error: grpc.RpcError) -> bool:
    """Whether a sample timed out on an empty table."""
    return "Rate Limiter" in (error.details() or "")


class InsertStream:
    """Items on their way to a server, in order. After a failure, open another and send again."""

    def __init__(
        self, channel: grpc.Channel, translate: Callable[[grpc.RpcError], SluiceError]
    ) -> None:
        self._translate = translate
        self._requests: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()
        self._changed = threading.Condition()
        self.pending = 0
        self._error: SluiceError | None = None
        self._call = channel.stream_stream(wire.SERVICE + "InsertStream")(self._outgoing())
        threading.Thread(target=self._confirm, name="sluice-confirm", daemon=True).start()

    def send(self, request: Any) -> None:
        """Never blocks. Wait for a request that keeps chunks before sending another."""
        with self._changed:
            self.pending += len(request.items)
        self._requests.put(request.SerializeToString())

    def wait(self, timeout_seconds: float, most_pending: int = 0) -> bool:
        """Whether at most `most_pending` items are unconfirmed within the time."""
        with self._changed:
            done = self._changed.wait_for(
                lambda: self._error is not None or self.pending <= most_pending, timeout_seconds
            )
            if self._error is not None:
                raise self._error
            return done

    def close(self) -> None:
        self._call.cancel()

    def _outgoing(self) -> Iterator[bytes]:
        # Protobuf messages merge when joined, so a backlog leaves as one request.
        while (request := self._requests.get()) is not None:
            parts, size = [request], len(request)
            while size < _MOST_BYTES_JOINED and not self._requests.empty():
                if (request := self._requests.get()) is None:
                    return
                parts.append(request)
                size += len(request)
            yield b"".join(parts)

    def _confirm(self) -> None:
        error: SluiceError = Unavailable("The server ended the stream.")
        try:
            for response in self._call:
                with self._changed:
                    self.pending -= len(wire.InsertResponse.FromString(response).keys)
                    self._changed.notify_all()
        except grpc.RpcError as cause:
            error = self._translate(cause)
        with self._changed:
            self._error = error
            self._changed.notify_all()
        self._requests.put(None)
