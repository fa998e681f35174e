"""Writes `flush_intervals.jsonl`, which says how each actor really flushed.

The config cannot say that, since an actor may be started with an interval of its own, or be tuned.
"""

import json
import time
from collections.abc import Mapping
from pathlib import Path

from sluice_client.wire.state import WriterState
from sluice_client.wire.tuning import FlushInterval, FlushReport
from sluice_core.runs import run_folder, storage

from ..json_lines import drop_unfinished_line


class FlushHistory:
    """Adds a line when an actor's first steps arrive, and whenever its flush interval changes.

    Args:
        run_dir: The run folder.
        start_number: How many learners ran on the folder before this one. Each line records it.
    """

    def __init__(self, run_dir: Path, start_number: int) -> None:
        self._path = run_dir / run_folder.FLUSH_INTERVALS
        self._start_number = start_number
        self._recorded: dict[int, FlushInterval | None] = {}  # By the id of the actor's writer.

    def update(self, actors: Mapping[int, WriterState], env_steps: int) -> None:
        """Takes the live actors by their writers' ids, and the steps that the run has made."""
        for key, actor in actors.items():
            if not (actor.steps and actor.stats):
                continue
            report = FlushReport.from_stats(actor.stats)
            interval = None if report is None else report.flush_interval
            if key in self._recorded and self._recorded[key] == interval:
                continue
            self._recorded[key] = interval
            line = {
                "version": run_folder.FLUSH_INTERVALS_VERSION,
                "time": round(time.time(), 3),
                "start": self._start_number,
                "env_steps": env_steps,
                "actor": actor.name,
                "flush_interval": interval,
                "max_flush_calls": None if report is None else report.max_calls,
            }
            self._append(json.dumps(line).encode())

    def _append(self, line: bytes) -> None:
        with storage.saving(self._path):
            drop_unfinished_line(self._path)
            with self._path.open("ab") as file:
                file.write(line + b"\n")
