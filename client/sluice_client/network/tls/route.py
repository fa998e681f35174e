"""What a channel needs in order to reach one server through the TLS relay."""

import logging
from pathlib import Path

from sluice_client.errors import SluiceError

from . import failures, relay
from .relay_process import RelayProcess, shared_relay

_log = logging.getLogger("sluice")


class TlsRoute:
    """Leads gRPC to one server by way of the relay, and explains why a call did not get there.

    Any thread may call any method. A race costs at most a repeated warning.

    Args:
        address: The server's whole address, for messages.
        folder: The client's certificates.

    Attributes:
        target: The address to give gRPC in place of the server's.
    """

    def __init__(self, address: str, host: str, port: int, folder: Path) -> None:
        self.target = relay.target_for(host, port)
        self._address = address
        self._folder = folder
        self._relay: RelayProcess | None = None
        self._last_warning = ""

    @property
    def is_broken(self) -> bool:
        """Whether the relay has been killed, so that only a new channel can work."""
        process = self._relay
        return process is not None and not process.is_running

    def open(self) -> tuple[str, str]:
        """Starts a relay if this process has none, and returns the option for a new channel."""
        process = shared_relay(self._folder)
        self._relay = process
        return "grpc.http_proxy", process.proxy_url

    def close(self) -> None:
        """Lets go of the relay, which ends unless another route uses it."""
        self._relay = None

    def explain(self, details: str) -> SluiceError | None:
        """Returns the error to raise for a call that the relay refused, and None for any other.

        Callers retry in silence while a server is unavailable, so this logs a failed handshake,
        once for each new cause.
        """
        error = failures.explain(self._address, details)
        warning = str(error) if isinstance(error, failures.HandshakeFailed) else ""
        if warning and warning != self._last_warning:
            _log.warning("%s", warning)
        self._last_warning = warning
        return error
