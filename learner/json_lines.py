"""Repairs the run folder's logs, which have one JSON object on each line."""

import os
from pathlib import Path


def drop_unfinished_line(path: Path) -> None:
    """Removes what follows the last newline, which a crash or a full disk may have left.

    It does nothing if the file is missing. Raises `OSError` if the file cannot be changed.
    """
    if not path.exists():
        return
    with path.open("rb+") as file:
        size = file.seek(0, os.SEEK_END)
        file.seek(max(size - 1, 0))
        if file.read(1) in (b"", b"\n"):
            return
        file.seek(0)
        last_newline = file.read(size).rfind(b"\n")
        file.truncate(last_newline + 1)
