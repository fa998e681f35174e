"""Where snapshots lie in a replay folder. Listing and verifying them needs no TensorFlow."""

from pathlib import Path

VERSION = 1
FOLDER = "snapshots"


def paths(folder: Path) -> list[Path]:
    """Oldest first."""
    return sorted((p for p in folder.glob("*") if p.name.isdecimal()), key=lambda p: int(p.name))
