"""The environment variables through which a supervisor briefs its children."""

import os
import sys
from pathlib import Path

from .stopping import Parent

_PARENT = "SLUICE_PARENT"
_LATE_PATH = "SLUICE_LATE_PATH"
_ROOT = Path(__file__).resolve().parents[2]


def adopt_environment() -> Parent | None:
    """Lets users' environment modules be found, after ours. Returns the supervisor, if any."""
    late = os.environ.get(_LATE_PATH, "").split(os.pathsep)
    sys.path.extend(path for path in (os.getcwd(), *late) if path)
    parent = os.environ.pop(_PARENT, None)
    return None if parent is None else Parent(*map(int, parent.split()))


def child_environment(package: str, pulse_pipe: int) -> dict[str, str]:
    """Moves a PYTHONPATH entry with the user's own `learner.py`, say, behind our packages."""
    early: list[str] = []
    late = [os.environ.get(_LATE_PATH, "")]
    for entry in filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep)):
        folder = Path(entry).resolve()
        shadows = folder != _ROOT and any(folder.glob(f"{package}*"))
        (late if shadows else early).append(entry)
    return {
        **os.environ,
        "PYTHONPATH": os.pathsep.join(early),
        "PYTHONUNBUFFERED": "1",
        _LATE_PATH: os.pathsep.join(late),
        _PARENT: f"{os.getpid()} {pulse_pipe}",
    }
