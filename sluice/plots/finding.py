"""Finds the run folders in a folder that a user names."""

import os
from pathlib import Path

from sluice_core.runs import run_folder

MOST_LEVELS = 4  # A folder such as the user's home must not take minutes to search.


def is_run(folder: Path) -> bool:
    """Returns whether a learner has started in this folder."""
    return os.path.isfile(folder / run_folder.METRICS)


def runs_under(parent: Path, levels: int = MOST_LEVELS) -> list[Path]:
    """Returns the run folders up to `levels` below `parent`, sorted.

    It leaves out hidden folders, those that cannot be read, and runs that `--fresh` has put aside.
    A run to which links give several paths is there once.
    """
    try:
        folders = sorted(path for path in parent.iterdir() if os.path.isdir(path))
    except OSError:
        return []
    runs: dict[Path, Path] = {}
    for folder in folders:
        if folder.name.startswith((".", run_folder.PREVIOUS_PREFIX)):
            continue
        if is_run(folder):
            runs.setdefault(folder.resolve(), folder)
        elif levels > 1:
            for run in runs_under(folder, levels - 1):
                runs.setdefault(run.resolve(), run)
    return list(runs.values())
