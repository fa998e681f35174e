"""A gRPC channel to one server, which reconnects and turns gRPC's errors into Sluice's."""

import collections
import contextlib
import os
from typing import TypeAlias

from sluice_client.errors import ConfigError, SluiceError, Unavailable
from sluice_client.wire.reverb_protocol import SERVICE

from . import grpc_library
from .addresses import parse_address, uses_tls
from .grpc_library import Channel, StatusCode
from .tls.route import TlsRoute

RpcError: TypeAlias = grpc_library.RpcError

_PROBE_SECONDS = 0.2
_MOST_OPEN_CHANNELS = 8
_OPTIONS = (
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
    ("grpc.enable_retries", 0),
)
_NO_PROXY = ("grpc.enable_http_proxy", 0)  # One that is meant for downloads would swallow replay.
_REFUSALS = (StatusCode.INVALID_ARGUMENT, StatusCode.FAILED_PRECONDITION)


class ReconnectingChannel:
    """Keeps a usable gRPC channel to one server, through the server's restarts and moves.

    Get the channel for each call from `prepare`, and pass each failure to `handle_failure`.
    Any thread may call any method. There is no lock, since each change is one atomic step, and a
    race costs at most a spare probe or a spare channel. In a forked child it connects anew, and
    leaves the inherited channels to the parent.
    """

    def __init__(self, address: str) -> None:
        self._address = address
        self._tls = _tls_route(address)
        self._closed = False
        self._last_call_failed = False
        self._pid = os.getpid()  # Of the process that opened the channels.
        # Earlier channels stay open for the calls in them, which a slow server may yet answer.
        self._channels: collections.deque[Channel] = collections.deque(maxlen=_MOST_OPEN_CHANNELS)
        self._open_channel()

    def close(self) -> None:
        """Closes the channel, which also ends the calls that other threads are blocked in."""
        self._closed = True
        if self._pid != os.getpid():
            return
        for channel in self._channels.copy():
            channel.close()
        if self._tls is not None:
            self._tls.close()

    def prepare(self) -> Channel:
        """Returns the gRPC channel for the next call, or raises `Unavailable` after `close`.

        After a failure it first blocks for a moment, to let gRPC reconnect.
        """
        if self._closed:
            raise Unavailable(f"The connection to {self._address} has been closed.")
        if self._pid != os.getpid():
            self._replace_inherited_channels()
        if self._last_call_failed:
            if self._tls is not None and self._tls.is_broken:
                self._open_channel()
            # gRPC reconnects only while a call waits. Calls that fail at once leave it for 5 s.
            probe = self._channels[-1].unary_unary(SERVICE + "ServerInfo")
            with contextlib.suppress(RpcError):
                probe(b"", _PROBE_SECONDS, wait_for_ready=True)
                self._last_call_failed = False
        return self._channels[-1]

    def handle_failure(self, error: RpcError) -> SluiceError:
        """Arranges to reconnect if `error` calls for that, and returns the error to raise."""
        if error.code() == StatusCode.NOT_FOUND:
            return ConfigError(
                f"The server at {self._address} lacks a table: {error.details()} "
                "Check the address, and the tables in the server's config."
            )
        if error.code() in _REFUSALS:
            return SluiceError(f"The server at {self._address} refused a call: {error.details()}")
        if error.code() == StatusCode.DEADLINE_EXCEEDED and not self._closed:
            self._open_channel()  # Behind a proxy, a dead connection can stay open for ever.
        self._last_call_failed = True
        details = error.details() or ""
        tls_error = None if self._tls is None else self._tls.explain(details)
        return tls_error or Unavailable(f"The server at {self._address} did not answer: {details}")

    def _replace_inherited_channels(self) -> None:
        channel = self._new_channel()
        self._channels = collections.deque([channel], maxlen=_MOST_OPEN_CHANNELS)
        self._pid = os.getpid()

    def _open_channel(self) -> None:
        self._channels.append(self._new_channel())

    def _new_channel(self) -> Channel:
        if self._tls is None:
            return grpc_library.open_channel(self._address, (*_OPTIONS, _NO_PROXY))
        return grpc_library.open_channel(self._tls.target, (*_OPTIONS, self._tls.open()))


def _tls_route(address: str) -> TlsRoute | None:
    """Returns the route for an address that asks for TLS, and None for any other."""
    if not uses_tls(address):
        return None
    host, port, folder = parse_address(address)
    assert folder is not None
    return TlsRoute(address, host, port, folder)
