"""A program that carries its parent's gRPC connections to servers, inside mutual TLS.

Usage: relay.py FOLDER

It listens on loopback as an HTTP proxy, which gRPC knows how to use. It prints the proxy's URL,
whose password keeps the machine's other users out, and runs until its standard input closes.

It is a process because Python's `ssl` gives up the interpreter's lock for each 16 kB. A thread
is slower while a busy program competes for that lock. It imports only the standard library.
"""

import asyncio
import base64
import contextlib
import enum
import logging
import os
import secrets
import signal
import socket
import ssl
import sys
import threading
from pathlib import Path
from typing import TypeAlias

AUTHORITY = "authority.pem"
CERTIFICATE = "certificate.pem"
KEY = "key.pem"

# gRPC passes on only the status code of a proxy's refusal. That is one of these plus a `Failure`.
NEVER_REACHED = 460
REACHED_BEFORE = 560

_CONNECT_SECONDS = 10.0
_GREETING_SECONDS = 1.5  # gRPC gives a whole attempt to connect 3 s.
_UNACKNOWLEDGED_MILLISECONDS = 10_000
_CHUNK_BYTES = 1 << 20
_NAME_MISMATCH_CODES = (62, 64)  # OpenSSL's, for a host name and for an IP address.
_VALIDITY_CODES = (9, 10)  # OpenSSL's, for a certificate that is not yet valid and an expired one.

_AsyncTimeout = asyncio.TimeoutError  # In Python 3.10, it is not the built-in one.
_Streams: TypeAlias = tuple[asyncio.StreamReader, asyncio.StreamWriter]


class Failure(enum.IntEnum):
    """Why a connection to a server could not be made."""

    UNREACHABLE = 0
    NO_SERVER_BEHIND_TUNNEL = 1
    NO_HANDSHAKE = 2
    BAD_FILES = 3
    NOT_TLS = 4
    WRONG_AUTHORITY = 5
    WRONG_NAME = 6
    OUT_OF_DATE = 7
    CLIENT_REFUSED = 8


class _ConnectError(Exception):
    def __init__(self, failure: Failure) -> None:
        self.failure = failure


def make_context(folder: Path) -> ssl.SSLContext:
    """Loads a client's TLS settings, which trust only the folder's authority. Raises `OSError`."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.minimum_version = ssl.TLSVersion.TLSv1_3
    context.load_verify_locations(folder / AUTHORITY)
    # Without a password, OpenSSL would ask on the terminal for that of an encrypted key.
    context.load_cert_chain(folder / CERTIFICATE, folder / KEY, password="")
    return context


def target_for(host: str, port: int) -> str:
    """Returns the address for gRPC to ask the relay for.

    gRPC bypasses a proxy for the hosts in `no_proxy`. So the host is disguised as a name that
    nobody would list there, and that cannot be resolved.
    """
    return f"{host.encode().hex()}.invalid:{port}"


def _host_and_port(target: str) -> tuple[str, int]:
    """Undoes `target_for`."""
    disguised_host, _, port = target.partition(".invalid:")
    return bytes.fromhex(disguised_host).decode(), int(port)


class _Proxy:
    """Answers CONNECT requests that carry `credentials`. All its methods run in one event loop."""

    def __init__(self, folder: Path, credentials: str) -> None:
        self._folder = folder
        self._encoded_credentials = base64.b64encode(credentials.encode())
        self._reached_targets: set[str] = set()

    async def serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        """Carries one connection until either side ends it."""
        with contextlib.closing(writer):
            request = await asyncio.wait_for(reader.readuntil(b"\r\n\r\n"), _CONNECT_SECONDS)
            words = request.split()
            if not any(secrets.compare_digest(word, self._encoded_credentials) for word in words):
                writer.write(_response(407))
                return
            target = words[1].decode()
            try:
                server, greeting = await self._connect(*_host_and_port(target))
            except _ConnectError as error:
                base = REACHED_BEFORE if target in self._reached_targets else NEVER_REACHED
                writer.write(_response(base + error.failure))
                return
            if greeting:
                self._reached_targets.add(target)
            writer.write(_response(200) + greeting)
            await _copy_both_ways((reader, writer), server)

    async def _connect(self, host: str, port: int) -> tuple[_Streams, bytes]:
        """Returns a TLS connection and the server's first bytes, or raises `_ConnectError`."""
        try:
            context = make_context(self._folder)  # Each time, so that renewed files take effect.
        except OSError:
            raise _ConnectError(Failure.BAD_FILES) from None
        opening = asyncio.open_connection(host, port, ssl=context, limit=_CHUNK_BYTES)
        try:
            reader, writer = await asyncio.wait_for(opening, _CONNECT_SECONDS)
        except (OSError, UnicodeError, _AsyncTimeout) as error:
            raise _ConnectError(_handshake_failure(error)) from None
        try:
            _notice_vanished_host(writer)
            return (reader, writer), await _read_greeting(reader)
        except _ConnectError:
            writer.transport.abort()
            raise


def _response(status: int) -> bytes:
    return f"HTTP/1.0 {status} \r\n\r\n".encode()


def _handshake_failure(error: Exception) -> Failure:
    if isinstance(error, ssl.SSLCertVerificationError):
        if error.verify_code in _NAME_MISMATCH_CODES:
            return Failure.WRONG_NAME
        if error.verify_code in _VALIDITY_CODES:
            return Failure.OUT_OF_DATE
        return Failure.WRONG_AUTHORITY
    if isinstance(error, ssl.SSLEOFError | ConnectionResetError):
        return Failure.NO_HANDSHAKE
    if isinstance(error, ssl.SSLError):
        return Failure.CLIENT_REFUSED if _is_about_certificate(error) else Failure.NOT_TLS
    return Failure.UNREACHABLE


def _is_about_certificate(error: OSError) -> bool:
    """Whether the error is an alert by which the server refused this side's certificate."""
    reason = getattr(error, "reason", None) or ""
    subjects = ("CERTIFICATE", "UNKNOWN_CA", "DECRYPT_ERROR")
    return "ALERT" in reason and any(subject in reason for subject in subjects)


async def _read_greeting(reader: asyncio.StreamReader) -> bytes:
    """Returns the bytes with which Reverb begins a connection, or none if it is slow.

    In TLS 1.3 the client's handshake ends before the server has judged its certificate. So it is
    only this read that shows a refusal.
    """
    try:
        greeting = await asyncio.wait_for(reader.read(_CHUNK_BYTES), _GREETING_SECONDS)
    except _AsyncTimeout:
        return b""
    except OSError as error:
        if _is_about_certificate(error):
            raise _ConnectError(Failure.CLIENT_REFUSED) from None
        greeting = b""
    if not greeting:
        raise _ConnectError(Failure.NO_SERVER_BEHIND_TUNNEL)
    return greeting


def _notice_vanished_host(writer: asyncio.StreamWriter) -> None:
    """Has the system end the connection if its data goes unacknowledged, as gRPC's own would."""
    if hasattr(socket, "TCP_USER_TIMEOUT"):  # Elsewhere, a call's deadline opens a new connection.
        connection = writer.get_extra_info("socket")
        if connection is not None:  # It is None if the server has already hung up.
            with contextlib.suppress(OSError):
                connection.setsockopt(
                    socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, _UNACKNOWLEDGED_MILLISECONDS
                )


async def _copy_both_ways(client: _Streams, server: _Streams) -> None:
    client_reader, client_writer = client
    server_reader, server_writer = server
    await asyncio.gather(_copy(client_reader, server_writer), _copy(server_reader, client_writer))


async def _copy(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    """Copies until either stream ends, and closes the writer, which ends the opposite copy too."""
    with contextlib.closing(writer), contextlib.suppress(OSError):
        while data := await reader.read(_CHUNK_BYTES):
            writer.write(data)
            await writer.drain()


async def _serve(folder: Path) -> None:
    credentials = f"sluice:{secrets.token_hex(16)}"
    proxy = _Proxy(folder, credentials)
    listener = await asyncio.start_server(proxy.serve, "127.0.0.1", 0, limit=_CHUNK_BYTES)
    _, port = listener.sockets[0].getsockname()
    print(f"http://{credentials}@127.0.0.1:{port}", flush=True)
    await listener.serve_forever()


def _exit_with_parent() -> None:
    sys.stdin.buffer.read()
    os._exit(0)


def main(folder: str) -> None:
    """Serves until the parent has gone."""
    # A scheduler signals every process of a job, and the parent needs the relay in order to flush.
    for name in ("SIGINT", "SIGTERM", "SIGHUP", "SIGUSR1", "SIGUSR2"):
        if hasattr(signal, name):
            signal.signal(getattr(signal, name), signal.SIG_IGN)
    logging.disable()  # asyncio logs each broken connection, which gRPC reports in the parent.
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    asyncio.run(_serve(Path(folder)))


if __name__ == "__main__":
    main(sys.argv[1])
