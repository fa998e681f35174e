"""Imports gRPC, and gives this process channels that a fork can neither disturb nor break.

gRPC's own fork support does not do that. By default it starts its threads again in every child,
where they read from the parent's sockets, and so end its connections or crash. Set to 1, it makes
a fork wait for all calls to end, and an observer's call never does. Set to 0, it leaves the child
alone, but with a library that has lost its threads and cannot be started again.

So Sluice loads gRPC with fork support off, and a child that makes calls loads a second copy of the
compiled library, which knows nothing of the parent. gRPC reads the setting as it is loaded. If the
user's program has already imported it, or wants fork support, the parent uses a copy too.
"""

import contextlib
import ctypes
import importlib.util
import os
import shutil
import sys
import threading
import weakref
from collections.abc import Callable, Iterator, Sequence
from importlib.machinery import ExtensionFileLoader, ModuleSpec
from typing import Any, TypeAlias

from sluice_client.errors import SluiceError

_FORK_SUPPORT = "GRPC_ENABLE_FORK_SUPPORT"
_COMPILED_MODULE = "grpc._cython.cygrpc"
_CHANNEL_MODULE = "grpc._channel"
_CLOSE_ON_EXEC = 1  # MFD_CLOEXEC

_Options: TypeAlias = Sequence[tuple[str, int | str]]


@contextlib.contextmanager
def _fork_support_off() -> Iterator[None]:
    """Turns it off for a library that is loaded meanwhile, and not for the user's subprocesses."""
    users_setting = os.environ.get(_FORK_SUPPORT)
    os.environ[_FORK_SUPPORT] = "0"
    try:
        yield
    finally:
        if users_setting is None:
            os.environ.pop(_FORK_SUPPORT, None)
        else:
            os.environ[_FORK_SUPPORT] = users_setting


# gRPC logs routine events, such as a peer that went away, unless told before it is imported.
# So the rest of the client gets all that it needs of gRPC from this module.
os.environ.setdefault("GRPC_VERBOSITY", "NONE")

_IS_USERS_LIBRARY = "grpc" in sys.modules or os.environ.get(_FORK_SUPPORT, "0") != "0"
with contextlib.nullcontext() if _IS_USERS_LIBRARY else _fork_support_off():
    import grpc

Channel: TypeAlias = grpc.Channel
RpcError: TypeAlias = grpc.RpcError
StatusCode: TypeAlias = grpc.StatusCode


class _ChannelMaker:
    """Opens channels with the copy of the library that this process may use.

    Any thread may call `open`. `_lock` keeps two from loading a copy at once. It is not taken once
    there is a library, so an interrupt cannot leave it in anyone's way.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._open: Callable[[str, _Options], Channel] | None = None
        if not _IS_USERS_LIBRARY:
            self._open = grpc.insecure_channel
        self._channels: weakref.WeakSet[Channel] = weakref.WeakSet()
        self._has_opened_any = False  # Here or in an ancestor.

    def open(self, address: str, options: _Options) -> Channel:
        """Returns a new channel, which only this process may use or close.

        Raises:
            SluiceError: This is a forked child, and the system will not load a copy of gRPC.
        """
        if self._open is None:
            with self._lock:
                self._open = self._open or self._choose_library()
        self._has_opened_any = True
        channel = self._open(address, options)
        self._channels.add(channel)
        return channel

    def start_afresh(self) -> None:
        """Call it in a child that has just been forked."""
        # A channel's destructor would close the parent's connection, so not even exit may run it.
        inherited = list(self._channels)
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(inherited))
        self._channels = weakref.WeakSet()
        self._lock = threading.Lock()
        self._open = None

    def _choose_library(self) -> Callable[[str, _Options], Channel]:
        try:
            return _load_copy()
        except (AttributeError, ImportError, OSError) as error:
            if not self._has_opened_any:
                return grpc.insecure_channel
            raise SluiceError(
                "This process was forked after its parent had connected to a server, and it "
                f"cannot load gRPC again ({error}). Fork before the parent connects, or start "
                "workers with multiprocessing.get_context('spawn')."
            ) from None


def _load_copy() -> Callable[[str, _Options], Channel]:
    """Loads gRPC's compiled library once more, and returns its `insecure_channel`."""
    # The loader takes a file or a name that it knows for the library that it has. So this is a new
    # file, and it stays open, which keeps a later copy from getting its name.
    descriptor = _open_file_in_memory()
    path = f"/proc/self/fd/{descriptor}"
    shutil.copyfile(str(sys.modules[_COMPILED_MODULE].__file__), path)
    loader = ExtensionFileLoader(_COMPILED_MODULE, path)
    with _fork_support_off():
        compiled = _run_module(ModuleSpec(_COMPILED_MODULE, loader, origin=path))
    # This is the only Python module of gRPC's that makes a client's calls into the library.
    channels = _run_module(importlib.util.find_spec(_CHANNEL_MODULE))
    channels.cygrpc = compiled
    return lambda address, options: channels.Channel(address, options, None, None)


def _open_file_in_memory() -> int:
    """Returns the descriptor of a new file that has no name on any disk.

    It calls the C library, since some builds of Python, such as conda's, lack `os.memfd_create`.
    """
    if sys.platform != "linux":
        raise OSError("only Linux can load a library from memory")
    descriptor = ctypes.CDLL(None, use_errno=True).memfd_create(b"sluice-grpc", _CLOSE_ON_EXEC)
    if descriptor < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return descriptor


def _run_module(spec: Any) -> Any:
    """Makes a new instance of a module, which no import statement finds."""
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


_maker = _ChannelMaker()
open_channel = _maker.open
if hasattr(os, "register_at_fork"):  # Windows has no fork.
    os.register_at_fork(after_in_child=_maker.start_afresh)
