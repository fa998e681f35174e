"""The environment variables that a supervisor sets for a child, and that the child reads."""

import os
import sys
from pathlib import Path

from .launch_folder import LAUNCH_FOLDER
from .stopping import Supervisor

# The supervisor's process id and the heartbeat pipe's descriptor, with a space between.
_SUPERVISOR = "SLUICE_PARENT"
# Folders that were taken out of PYTHONPATH, to be searched after Sluice's own packages.
_LATE_PATH = "SLUICE_LATE_PATH"
_SLUICE_ROOT = Path(__file__).resolve().parents[2]


def child_environment(package: str, heartbeat_pipe: int) -> dict[str, str]:
    """Returns the environment variables for a child that is to run `python -m package`.

    A PYTHONPATH folder with the user's own `learner.py`, say, would hide the package `learner`.
    Such a folder is moved behind Sluice's packages.
    """
    early_path = []
    late_path = [os.environ.get(_LATE_PATH, "")]
    for entry in _entries_of("PYTHONPATH"):
        if _may_shadow(Path(entry).resolve(), package):
            late_path.append(entry)
        else:
            early_path.append(entry)
    return {
        **os.environ,
        "PYTHONPATH": os.pathsep.join(early_path),
        "PYTHONUNBUFFERED": "1",
        _LATE_PATH: os.pathsep.join(late_path),
        _SUPERVISOR: f"{os.getpid()} {heartbeat_pipe}",
    }


def add_user_folders_to_path() -> None:
    """Lets users' modules be imported, after Sluice's own, from the working and moved folders."""
    sys.path.append(str(LAUNCH_FOLDER))
    sys.path.extend(_entries_of(_LATE_PATH))


def take_supervisor() -> Supervisor | None:
    """Returns this process's supervisor, if it has one.

    The variable is removed, so that a process which this one starts does not inherit it.
    """
    text = os.environ.pop(_SUPERVISOR, None)
    if text is None:
        return None
    pid, heartbeat_pipe = text.split()
    return Supervisor(int(pid), int(heartbeat_pipe))


def _entries_of(variable: str) -> list[str]:
    """Returns the folders in a variable such as PYTHONPATH, each as an absolute path."""
    entries = os.environ.get(variable, "").split(os.pathsep)
    return [str(LAUNCH_FOLDER / entry) for entry in entries if entry]


def _may_shadow(folder: Path, package: str) -> bool:
    return folder != _SLUICE_ROOT and any(folder.glob(f"{package}*"))
