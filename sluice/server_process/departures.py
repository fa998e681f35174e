"""Lets a new server wait for the port or the folder of one whose script has died.

A script that is killed may be started again at once, while its server is still saving. That server
announces its departure by binding sockets with abstract names, which vanish however it ends.
"""

import contextlib
import hashlib
import logging
import os
import socket
from collections.abc import Iterator

from sluice_client.waiting import Wait

_log = logging.getLogger("sluice")


@contextlib.contextmanager
def announced(port: int, run_dir: str | None) -> Iterator[None]:
    """Says, for as long as the context lasts, that the port and the folder will soon be free."""
    with contextlib.ExitStack() as marks:
        for name in _names(port, run_dir):
            mark = marks.enter_context(socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM))
            with contextlib.suppress(OSError):  # The replay must be saved in any case.
                mark.bind(name)
        yield


def await_earlier_server(port: int, run_dir: str | None) -> None:
    """Blocks while a server is departing from this port or this folder, and logs that it does."""
    names = _names(port, run_dir)
    if not any(map(_is_bound, names)):
        return
    _log.warning("The server of a script that has ended is still saving. Waiting for it.")
    wait = Wait("the earlier server to finish saving")
    while any(map(_is_bound, names)):
        wait.pause()


def _names(port: int, run_dir: str | None) -> list[str]:
    keys = [str(port)]
    if run_dir is not None:
        folder = os.fsencode(os.path.realpath(run_dir))
        keys.append(hashlib.sha256(folder).hexdigest())
    return [f"\0sluice-departing-{key}" for key in keys]


def _is_bound(name: str) -> bool:
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as probe:
        return probe.connect_ex(name) == 0
