"""Starts the TLS relay as a child process, which the connections that use one folder share."""

import os
import subprocess
import sys
import weakref
from pathlib import Path

from sluice_client.errors import SluiceError
from sluice_client.waiting import Wait, in_thread

from . import relay
from .certificates import check_folder

_START_SECONDS = 60.0


class RelayProcess:
    """A running relay. Get one from `shared_relay`, and keep it for as long as it is needed.

    The relay ends when the last reference to this object goes, or when this process ends in any
    way. No owner closes it, since none knows of the others. Any thread may use it.

    Attributes:
        proxy_url: The value for gRPC's option `grpc.http_proxy`. It holds a password.
    """

    def __init__(self, folder: Path) -> None:
        command = [sys.executable, "-I", "-S", relay.__file__, str(folder)]
        try:
            # In a session of its own, it is out of reach of Ctrl-C even while it starts.
            self._process = subprocess.Popen(
                command,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                bufsize=0,
                start_new_session=True,
            )
        except OSError as error:
            raise _cannot_start(error) from None
        self._stop = weakref.finalize(self, _stop, self._process, os.getpid())
        self._stop.atexit = False  # Writers flush through it at exit.
        _of_this_process.add(self)
        assert self._process.stdout is not None
        wait = Wait("the TLS relay to start", timeout_seconds=_START_SECONDS)
        self.proxy_url = in_thread(self._process.stdout.readline, wait).decode().strip()
        if not self.proxy_url:
            raise _cannot_start("it exited at once")

    @property
    def is_running(self) -> bool:
        """False if something has killed it."""
        return self._process.poll() is None

    def leave_to_parent(self) -> None:
        """Call it in a forked child, which must neither stop the relay nor keep it alive."""
        self._stop.detach()
        _close_pipes(self._process)
        self._process.returncode = 0  # Or `Popen` would warn of a child that nobody waited for.


def shared_relay(folder: Path) -> RelayProcess:
    """Returns this process's relay for a folder of certificates. Blocks while it starts one.

    Threads that race here may each start one, which does no harm.

    Raises:
        ConfigError: The folder cannot be used.
        SluiceError: The relay cannot be started.
    """
    process = _by_folder.get(folder)
    if process is None or not process.is_running:
        check_folder(folder)
        process = RelayProcess(folder)
        _by_folder[folder] = process
    return process


def _cannot_start(cause: object) -> SluiceError:
    return SluiceError(
        f"Cannot start the TLS relay with {sys.executable}: {cause}. Run stunnel on this machine "
        "instead, and give its address without ?tls=."
    )


def _stop(process: subprocess.Popen[bytes], parent_pid: int) -> None:
    # A fork drops the other threads' references before `leave_to_parent` can be called.
    if os.getpid() == parent_pid:
        process.kill()
        process.wait()
    _close_pipes(process)


def _close_pipes(process: subprocess.Popen[bytes]) -> None:
    for pipe in (process.stdin, process.stdout):
        assert pipe is not None
        pipe.close()


def _leave_all_to_parent() -> None:
    for process in list(_of_this_process):
        process.leave_to_parent()
    _of_this_process.clear()
    _by_folder.clear()


_of_this_process: weakref.WeakSet[RelayProcess] = weakref.WeakSet()
_by_folder: weakref.WeakValueDictionary[Path, RelayProcess] = weakref.WeakValueDictionary()
if hasattr(os, "register_at_fork"):  # Windows has no fork.
    os.register_at_fork(after_in_child=_leave_all_to_parent)
