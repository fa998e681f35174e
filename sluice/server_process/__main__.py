"""Runs the server of a `ReplayServer`, until the script that made it closes it or dies.

Its argument is that script's process id, and its standard input is a socket to the script.
"""

import logging
import os
import socket
import sys
from pathlib import Path

from ..shadowing import unshadowed
from . import departures, messages
from .parent_link import ParentLink

_log = logging.getLogger("sluice")

_STDIN = 0


def _main() -> None:
    connection = socket.socket(fileno=_STDIN)
    connection.setblocking(True)
    with ParentLink(connection, parent_pid=int(sys.argv[1])) as parent:
        _log.addHandler(parent)
        _log.setLevel(logging.DEBUG)  # The script's own logger decides what is shown.
        _log.propagate = False
        failure = None
        try:
            _serve(parent)
        except Exception as error:
            failure = messages.Failure.of(error)
            if not parent.is_parent_alive:
                _log.error("The replay server failed: %s", error)
        parent.send(messages.Ended(failure))
    os._exit(0)  # TensorFlow's and gRPC's threads can hang or abort an orderly exit.


def _serve(parent: ParentLink) -> None:
    with unshadowed():
        from replay_server.server import Server

    start = parent.receive_start()
    if start is None:
        return
    departures.await_earlier_server(start.port, start.run_dir)
    run_dir = None if start.run_dir is None else Path(start.run_dir)
    server = Server(start.spec, port=start.port, run_dir=run_dir, listen=start.listen)
    parent.send(messages.Started(server.address, server.port))
    parent.await_stop()
    with departures.announced(server.port, start.run_dir):
        server.close()


if __name__ == "__main__":
    _main()
