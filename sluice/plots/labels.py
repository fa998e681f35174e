"""The names that runs have in a plot's legend."""

import os
from collections.abc import Sequence
from pathlib import Path


def run_labels(run_dirs: Sequence[Path]) -> list[str]:
    """Returns the shortest ends of the paths that tell the runs apart. The paths must differ."""
    depth = 1
    while len({path.parts[-depth:] for path in run_dirs}) < len(run_dirs):
        depth += 1
    ends = [Path(*path.parts[-depth:]) for path in run_dirs]
    # A folder's name need not be valid UTF-8, but a label must be.
    return [os.fsencode(end).decode(errors="backslashreplace") for end in ends]
