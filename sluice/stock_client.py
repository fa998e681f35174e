"""Makes `reverb.Client` raise an error in a forked child, where it would hang for ever.

Reverb has a gRPC of its own, whose threads run for as long as a process holds any client. A child
that is forked meanwhile lacks them. A new client there never connects, whatever its time-out, and
an inherited one shares the parent's socket.
"""

# ruff: noqa: SLF001 (Reverb has no public way to disable a client.)

import contextlib
import functools
import os
import sys
from pathlib import Path
from typing import Any, NoReturn

from sluice_client.errors import SluiceError

_CLIENT_MODULE = "reverb.client"
_THREAD_NAME = b"resolver-execut\n"  # As Linux shortens it. Python's gRPC has no such thread.


@functools.cache
def guard_forks() -> None:
    """Guards every child that this process forks from now on. Further calls change nothing."""
    guard = _StockClientGuard()
    os.register_at_fork(before=guard.before_fork, after_in_child=guard.after_fork_in_child)


class _StockClientGuard:
    """Disables `reverb.Client` in the children in which it cannot work, and nowhere else.

    A disabled client can still be made, and has its `server_address`, which is all that Sluice's
    observers and streams need of it.
    """

    def __init__(self) -> None:
        self._was_reverb_running = False

    def before_fork(self) -> None:
        """Notes whether Reverb's gRPC is running, which only the parent can see."""
        self._was_reverb_running = _CLIENT_MODULE in sys.modules and _has_reverbs_thread()

    def after_fork_in_child(self) -> None:
        """Disables the class, if Reverb's gRPC was running."""
        if self._was_reverb_running:
            client_class = sys.modules[_CLIENT_MODULE].Client
            client_class.__init__ = _keep_only_address
            client_class._client = property(_refuse)  # Every call goes through this attribute.


def _has_reverbs_thread() -> bool:
    for name_file in Path("/proc/self/task").glob("*/comm"):
        with contextlib.suppress(OSError):  # The thread has just ended.
            if name_file.read_bytes() == _THREAD_NAME:
                return True
    return False


def _keep_only_address(client: Any, server_address: str) -> None:
    client._server_address = server_address
    client._signature_cache = {}


def _refuse(_client: Any) -> NoReturn:
    raise SluiceError(
        "reverb.Client cannot work in this process, which was forked while its parent held a "
        "Reverb client or server. Use Sluice's observers and streams here, fork before the parent "
        "makes one, or start workers with multiprocessing.get_context('spawn')."
    )
