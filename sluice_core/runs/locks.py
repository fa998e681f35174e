"""Locks that keep two processes from using the same part of a run folder."""

import contextlib
import fcntl
from collections.abc import Iterator
from pathlib import Path

from sluice_client.errors import ConfigError


@contextlib.contextmanager
def locked(path: Path, owner: str) -> Iterator[None]:
    """Holds a lock on the file `path`, which the kernel releases however the process ends.

    It never waits for the lock.

    Args:
        path: The lock file. It is made if it is missing, and so is its folder.
        owner: The kind of process that takes this lock, such as "learner", for the error.

    Raises:
        ConfigError: The lock is already held, or the file cannot be opened.
    """
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        file = path.open("a")
    except OSError as error:
        raise ConfigError(
            f"Cannot use the folder {path.parent}: {error.strerror}. Check --run_dir."
        ) from None
    with file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise ConfigError(
                f"{path.parent} is in use by another {owner}. Stop it, or choose another --run_dir."
            ) from None
        yield


def check_unlocked(path: Path, owner: str) -> None:
    """Raises `ConfigError` if the lock is held, as `locked` would, but makes no file."""
    if path.exists():
        with locked(path, owner):
            pass
