"""Shuts every client out of Reverb's server, so that its tables stand still for the last snapshot.

Reverb writes a checkpoint only while it serves, and goes on confirming inserts meanwhile. As it
stops, it even confirms those that a rate limiter had kept out of their table.
"""

import contextlib
import logging
import time
from collections.abc import Iterator

from sluice_client.errors import Unavailable
from sluice_client.network.connection import Connection

from . import listener

_log = logging.getLogger("sluice")

# All of 127.0.0.0/8 is loopback. An address that no client uses tells our connection from theirs.
_OWN_HOST = "127.83.76.67"
_ACCEPT_SECONDS = 0.05  # For a connection that Reverb was just accepting to get its socket.


@contextlib.contextmanager
def sole_connection(port: int) -> Iterator[Connection]:
    """Yields the only connection that the Reverb server in this process will have from now on.

    To its other clients the server has gone, so they keep what it had not confirmed.
    """
    with Connection(f"{_OWN_HOST}:{port}") as connection:
        try:
            connection.tables()  # Connects.
        except Unavailable as error:  # A snapshot beside clients is better than none.
            _log.warning("Items that arrive from now on may not be saved. %s", error)
        else:
            listener.stop_accepting(port)
            listener.disconnect_clients(port, except_at=_OWN_HOST)
            time.sleep(_ACCEPT_SECONDS)
            listener.disconnect_clients(port, except_at=_OWN_HOST)
            yield connection
            return
    with Connection(f"127.0.0.1:{port}") as connection:
        yield connection
