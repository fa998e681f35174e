"""Starts the process of a server, with the imports of the user's script but not its signals."""

import os
import signal
import socket
import subprocess
import sys
from pathlib import Path

from sluice_client.errors import SluiceError

_SLUICE_ROOT = Path(__file__).resolve().parents[2]
# A terminal, Slurm or a service manager sends these to every process of a job. They are the
# script's to handle: if it survives one it keeps its server, and if it dies the server follows.
_SCRIPTS_SIGNALS = (
    signal.SIGHUP,
    signal.SIGINT,
    signal.SIGQUIT,
    signal.SIGTERM,
    signal.SIGUSR1,
    signal.SIGUSR2,
)


def launch(connection: socket.socket) -> subprocess.Popen[bytes]:
    """Starts the process, and gives it `connection` as its end of the socket to this one.

    Raises:
        SluiceError: Python cannot be started.
    """
    # With -P and -m, Python neither searches the working folder nor runs the user's script again.
    command = [sys.executable, "-P", "-m", str(__package__), str(os.getpid())]
    # The process inherits this mask from its first instruction on, and never changes it.
    earlier_mask = signal.pthread_sigmask(signal.SIG_BLOCK, _SCRIPTS_SIGNALS)
    try:
        return subprocess.Popen(
            command, env=_environment(), stdin=connection.fileno(), stdout=subprocess.DEVNULL
        )
    except OSError as error:
        raise SluiceError(
            f"Cannot start the server's process with {sys.executable!r}: {error.strerror}. "
            "Run `sluice server` apart, and give its address."
        ) from None
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, earlier_mask)


def _environment() -> dict[str, str]:
    environment = {
        "TF_CPP_MIN_LOG_LEVEL": "2",
        **os.environ,
        "PYTHONPATH": os.pathsep.join(_import_path()),
        "CUDA_VISIBLE_DEVICES": "",  # Snapshots use TensorFlow, which would claim the GPUs.
        "OPENBLAS_NUM_THREADS": "1",  # A server multiplies no matrices.
    }
    environment.pop("TF_USE_LEGACY_KERAS", None)
    environment.pop("GRPC_ENABLE_FORK_SUPPORT", None)  # A server never forks.
    return environment


def _import_path() -> list[str]:
    """The script's own path, which it may have changed in order to find Sluice."""
    folders = []
    for entry in sys.path:
        if os.path.isabs(entry):
            folders.append(os.fspath(entry))
        else:  # The script may have changed its working folder since it imported through this.
            folders.append(str(_SLUICE_ROOT))
    return folders
