"""Makes the folder for the weights of a server that has no run folder."""

import contextlib
import os
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

from sluice_client.errors import ConfigError
from sluice_core.runs import locks

_PREFIX = "sluice-weights-"
_LOCK = "server.lock"


@contextlib.contextmanager
def temporary_folder() -> Iterator[Path]:
    """Yields a new folder, and removes it afterwards. Raises `OSError` if it cannot be made.

    A server that is killed leaves its folder behind, which can hold gigabytes. So each holds a lock
    in its own, and this first removes those whose lock nobody holds.
    """
    for lock in Path(tempfile.gettempdir()).glob(f"{_PREFIX}*/{_LOCK}"):
        with contextlib.suppress(OSError, ConfigError):
            _remove_if_abandoned(lock)
    with tempfile.TemporaryDirectory(prefix=_PREFIX, ignore_cleanup_errors=True) as name:
        folder = Path(name)
        new_lock = folder / "new.lock"
        new_lock.touch()
        with locks.locked(new_lock, "server"):
            new_lock.rename(folder / _LOCK)  # So no other server finds it before it is held.
            yield folder


def _remove_if_abandoned(lock: Path) -> None:
    if lock.parent.lstat().st_uid == os.getuid():
        with locks.locked(lock, "server"):
            shutil.rmtree(lock.parent)
