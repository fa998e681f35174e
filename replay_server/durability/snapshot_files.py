"""Where snapshots of plain tables lie in a replay folder.

This is apart from `snapshots.py` so that listing and verifying them needs no TensorFlow.
"""

from pathlib import Path

VERSION = 1
FOLDER = "snapshots"


def paths(folder: Path) -> list[Path]:
    """The snapshots in a folder, oldest first. Each is a folder that is named by its number."""
    snapshots = [path for path in folder.glob("*") if path.name.isdecimal()]
    return sorted(snapshots, key=lambda path: int(path.name))
