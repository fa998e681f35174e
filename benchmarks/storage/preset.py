"""Trains the preset `dqn_pacman` for a while, and measures its memory and its disk."""

import collections
import contextlib
import tempfile
import time
from pathlib import Path

import psutil

from sluice_core.runs import run_folder

from .. import harness
from ..results import Results
from ..tables import Column, Table

_ROLES = ("replay_server", "learner", "actors")
_SAMPLE_SECONDS = 1.0


def measure(steps: int) -> Results:
    """Each role's peak of resident memory, that of all processes, and the replay's size."""
    peaks: collections.Counter[str] = collections.Counter()
    with tempfile.TemporaryDirectory() as folder:
        flags = ["--config=dqn_pacman", f"--run_dir={folder}", f"--max_steps={steps}"]
        with harness.process("-m", "sluice", "train", *flags) as run:
            while run.poll() is None:
                peaks |= _resident_bytes(psutil.Process(run.pid))
                time.sleep(_SAMPLE_SECONDS)
            if run.returncode:
                raise RuntimeError("The run failed.")
        replay_steps = harness.metrics(folder)[-1]["replay_steps"]
        disk_bytes = harness.bytes_under(Path(folder) / run_folder.REPLAY)
    rows = {f"`{role}`, in memory": [[peaks[role] / 1e6]] for role in _ROLES}
    rows["all processes, in memory"] = [[peaks["all"] / 1e6]]
    rows["replay, on disk"] = [[disk_bytes / 1e6]]
    return Results(tables=[Table(f"with {replay_steps:,} frames", [Column("MB", axis="MB")], rows)])


def _resident_bytes(run: psutil.Process) -> collections.Counter[str]:
    """By role, and under "all" for the whole run. Shared libraries count for each process."""
    sizes: collections.Counter[str] = collections.Counter()
    for process in [run, *run.children(recursive=True)]:
        with contextlib.suppress(psutil.NoSuchProcess):
            roles = [role for role in _ROLES if role in process.cmdline()]
            sizes.update(dict.fromkeys([*roles, "all"], process.memory_info().rss))
    return sizes
