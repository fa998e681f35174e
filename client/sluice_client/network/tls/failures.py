"""Turns the status code with which the relay refused gRPC into an error for the user."""

import re

from sluice_client.errors import ConfigError, SluiceError, Unavailable

from .relay import NEVER_REACHED, REACHED_BEFORE, Failure

_STATUS = re.compile(r"proxy returned response code (\d+)")
_SAME_SETUP = "Use folders from one run of docker/tls/setup on both sides."

_OUTAGES = {
    Failure.UNREACHABLE: "its TLS port cannot be reached. Check that stunnel runs there.",
    Failure.NO_SERVER_BEHIND_TUNNEL: "its stunnel answers, but has no server behind it.",
}
_REFUSALS = {
    Failure.NO_HANDSHAKE: (
        "it hung up without answering. Check that this is stunnel's port, which is usually 8443."
    ),
    Failure.BAD_FILES: "this client's certificate files can no longer be loaded. Restore them.",
    Failure.NOT_TLS: "that port does not speak TLS 1.3. Give stunnel's, which is usually 8443.",
    Failure.WRONG_AUTHORITY: f"authority.pem does not vouch for its certificate. {_SAME_SETUP}",
    Failure.WRONG_NAME: (
        "its certificate is for another name. Give the host as it was given to docker/tls/setup."
    ),
    Failure.OUT_OF_DATE: (
        "its certificate or the authority's has expired, or is not valid yet. "
        "Check the clocks, or make new folders with docker/tls/setup."
    ),
    Failure.CLIENT_REFUSED: (
        "it refused this client's certificate, which may have expired, or be a server's or "
        f"another authority's. {_SAME_SETUP}"
    ),
}


class HandshakeRefused(ConfigError):
    """TLS has never worked with this server, and will not until the user changes something."""


class HandshakeFailed(Unavailable):
    """A TLS handshake failed, and is worth trying again."""


def explain(address: str, details: str) -> SluiceError | None:
    """Returns the error for a failed call, or None if gRPC's `details` have no code of the relay's.

    A refusal by a server that has been reached before is only `HandshakeFailed`, so that a writer
    keeps its rows while the certificates are being renewed.
    """
    match = _STATUS.search(details)
    if match is None or int(match[1]) < NEVER_REACHED:
        return None
    status = int(match[1])
    was_reached = status >= REACHED_BEFORE
    failure = Failure(status - (REACHED_BEFORE if was_reached else NEVER_REACHED))
    if failure in _OUTAGES:
        return Unavailable(f"The server at {address} did not answer: {_OUTAGES[failure]}")
    message = f"The TLS handshake with the server at {address} failed: {_REFUSALS[failure]}"
    # A load balancer whose server is not up yet hangs up too.
    if was_reached or failure is Failure.NO_HANDSHAKE:
        return HandshakeFailed(message)
    return HandshakeRefused(message)
