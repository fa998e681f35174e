"""Keeps Reverb's port to one server and to this machine, and closes it to clients at the end.

Left to itself, Reverb listens on every interface, and silently shares its port with any other
server that asks for it.
"""

import contextlib
import errno
import ipaddress
import os
import socket
from collections.abc import Iterator

from sluice_client.errors import ConfigError, SluiceError


@contextlib.contextmanager
def reserved_port(port: int = 0) -> Iterator[int]:
    """Holds a port that nothing listens on, in a way that lets Reverb bind it, and yields it.

    Args:
        port: The port to hold. 0 picks a free one.

    Raises:
        ConfigError: The port is in use, or cannot be bound.
    """
    is_dual_stack = socket.has_dualstack_ipv6()
    with socket.socket(socket.AF_INET6 if is_dual_stack else socket.AF_INET) as holder:
        if is_dual_stack:
            holder.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, 0)
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1 if port else 0)
        try:
            holder.bind(("", port))
        except (OSError, OverflowError) as error:
            raise _port_error(port, error) from None
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        yield holder.getsockname()[1]


@contextlib.contextmanager
def claimed_port(port: int) -> Iterator[int]:
    """Like `reserved_port`, but also refuses a port that another Sluice server has claimed.

    That server may still be restoring its tables, and so not be listening yet.
    """
    with reserved_port(port) as port, socket.socket(socket.AF_UNIX) as claim:
        try:
            claim.bind(f"\0sluice-port-{port}")
        except OSError as error:
            raise _port_error(port, error) from None
        yield port


def restrict(port: int, *, loopback_only: bool) -> None:
    """Stops the Reverb server in this process from sharing its port. Call it once that listens.

    Args:
        port: The server's port.
        loopback_only: Whether also to shut out other machines.

    Raises:
        SluiceError: The server's socket cannot be found, or cannot be kept to loopback.
    """
    has_listener = False
    for reverb_socket in _sockets_on(port):
        if reverb_socket.getsockopt(socket.SOL_SOCKET, socket.SO_ACCEPTCONN):
            has_listener = True
            reverb_socket.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, 0)
            if loopback_only:
                _bind_to_loopback(reverb_socket)
    if not has_listener:
        raise SluiceError(f"Cannot find Reverb's socket on port {port}. Is /proc mounted?")
    if loopback_only:
        _disconnect_other_machines(port)  # One may have connected in the moment before.


def stop_accepting(port: int) -> None:
    """Makes the Reverb server in this process refuse new connections, for good."""
    for reverb_socket in _sockets_on(port):
        if reverb_socket.getsockopt(socket.SOL_SOCKET, socket.SO_ACCEPTCONN):
            reverb_socket.shutdown(socket.SHUT_RDWR)


def disconnect_clients(port: int, *, except_at: str) -> None:
    """Ends the connections to the Reverb server in this process, but those made to one address."""
    for reverb_socket in _sockets_on(port):
        with contextlib.suppress(OSError):  # Not every socket has a peer.
            reverb_socket.getpeername()
            if reverb_socket.getsockname()[0].removeprefix("::ffff:") != except_at:
                reverb_socket.shutdown(socket.SHUT_RDWR)


def _port_error(port: int, error: Exception) -> ConfigError:
    if getattr(error, "errno", None) == errno.EADDRINUSE:
        return ConfigError(f"Port {port} is in use. Stop what uses it, or choose another --port.")
    return ConfigError(f"Cannot listen on port {port}: {error}. Choose another --port.")


def _bind_to_loopback(listener: socket.socket) -> None:
    try:
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, b"lo")
    except OSError as error:
        raise SluiceError(
            f"Cannot keep the server on loopback ({error.strerror}), which needs "
            "Linux 5.7 or later. On a trusted network, pass --listen=all."
        ) from None


def _disconnect_other_machines(port: int) -> None:
    for reverb_socket in _sockets_on(port):
        with contextlib.suppress(OSError):  # Not every socket has a peer.
            peer = ipaddress.ip_address(reverb_socket.getpeername()[0])
            unmapped_peer = getattr(peer, "ipv4_mapped", None) or peer
            if not unmapped_peer.is_loopback:
                reverb_socket.shutdown(socket.SHUT_RDWR)


def _sockets_on(port: int) -> Iterator[socket.socket]:
    """Yields a duplicate of each of this process's sockets on the port, open until the next."""
    for descriptor in os.listdir("/proc/self/fd"):
        try:
            if not os.readlink(f"/proc/self/fd/{descriptor}").startswith("socket:"):
                continue
            duplicate = socket.socket(fileno=os.dup(int(descriptor)))
        except OSError:  # Closed since it was listed.
            continue
        with duplicate:
            is_internet = duplicate.family in (socket.AF_INET, socket.AF_INET6)
            if is_internet and duplicate.getsockname()[1] == port:
                yield duplicate
