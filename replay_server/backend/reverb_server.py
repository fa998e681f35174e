"""Starts and stops Reverb's own server."""

import contextlib
import os
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from . import binding, listener


class CheckpointFolders(NamedTuple):
    """The folders of Reverb's checkpoints.

    Attributes:
        write_under: Where Reverb makes a new folder each time that it is asked for a checkpoint.
        load_from: The checkpoint to load at the start, or None to start with empty tables.
    """

    write_under: Path
    load_from: Path | None


@contextlib.contextmanager
def serving(
    tables: Sequence[Any], port: int, folders: CheckpointFolders | None, *, loopback_only: bool
) -> Iterator[None]:
    """Serves tables from `tables.build` on a port. Entering blocks while a checkpoint is loaded.

    Raises:
        SluiceError: Reverb's socket cannot be found, or cannot be kept to loopback.
    """
    if folders is None:  # Reverb needs a folder even if it will never write a checkpoint.
        unused_folder = Path(tempfile.gettempdir(), f"sluice-{os.urandom(8).hex()}")
        folders = CheckpointFolders(write_under=unused_folder, load_from=None)
    load_from = None if folders.load_from is None else str(folders.load_from)
    reverb = binding.load()
    checkpointer = reverb.create_default_checkpointer(str(folders.write_under), "", load_from)
    server = reverb.Server(tables, port, checkpointer)
    try:
        listener.restrict(port, loopback_only=loopback_only)
        yield
    finally:
        server.Stop()
