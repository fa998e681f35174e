"""Reverb listens on every interface and shares its port without a word. This undoes both."""

import contextlib
import errno
import ipaddress
import os
import socket
from collections.abc import Iterator

from sluice_client.errors import ConfigError, SluiceError


@contextlib.contextmanager
def reserved_port(port: int = 0) -> Iterator[int]:
    """Keeps a port (any, for 0) that nothing listens on, in a way that lets Reverb bind it."""
    dual = socket.has_dualstack_ipv6()
    with socket.socket(socket.AF_INET6 if dual else socket.AF_INET) as holder:
        if dual:
            holder.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, 0)
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1 if port else 0)
        try:
            holder.bind(("", port))
        except (OSError, OverflowError) as error:
            raise _refusal(port, error) from None
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        yield holder.getsockname()[1]


@contextlib.contextmanager
def claimed_port(port: int) -> Iterator[int]:
    """Also refuses a port that another Sluice server has claimed but is not listening on yet."""
    with reserved_port(port) as port, socket.socket(socket.AF_UNIX) as claim:
        try:
            claim.bind(f"\0sluice-port-{port}")
        except OSError as error:
            raise _refusal(port, error) from None
        yield port


def _refusal(port: int, error: Exception) -> ConfigError:
    if getattr(error, "errno", None) == errno.EADDRINUSE:
        return ConfigError(f"Port {port} is in use. Stop what uses it, or choose another --port.")
    return ConfigError(f"Cannot listen on port {port}: {error}. Choose another --port.")


def restrict(port: int, *, loopback_only: bool) -> None:
    """Adjusts the sockets that Reverb has opened in this process."""
    listeners = 0
    for found in _sockets_on(port):
        if found.getsockopt(socket.SOL_SOCKET, socket.SO_ACCEPTCONN):
            listeners += 1
            found.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, 0)
            if loopback_only:
                try:
                    found.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, b"lo")
                except OSError as error:
                    raise SluiceError(
                        f"Cannot keep the server on loopback ({error.strerror}), which needs "
                        "Linux 5.7 or later. On a trusted network, pass --listen=all."
                    ) from None
    if not listeners:
        raise SluiceError(f"Cannot find Reverb's socket on port {port}. Is /proc mounted?")
    if loopback_only:
        for found in _sockets_on(port):  # Whoever connected in the moment before.
            with contextlib.suppress(OSError):
                peer = ipaddress.ip_address(found.getpeername()[0])
                if not (getattr(peer, "ipv4_mapped", None) or peer).is_loopback:
                    found.shutdown(socket.SHUT_RDWR)


def _sockets_on(port: int) -> Iterator[socket.socket]:
    for name in os.listdir("/proc/self/fd"):
        try:
            if not os.readlink(f"/proc/self/fd/{name}").startswith("socket:"):
                continue
            copy = socket.socket(fileno=os.dup(int(name)))
        except OSError:  # Closed since it was listed.
            continue
        with copy:
            if copy.family in (socket.AF_INET, socket.AF_INET6) and copy.getsockname()[1] == port:
                yield copy
