"""`metrics.jsonl`, and the same figures as TensorBoard events."""

import json
import os
import time
from pathlib import Path
from typing import Any

from tensorboard.compat.proto import event_pb2
from tensorboard.summary.writer.record_writer import RecordWriter

from sluice_core import run_folder, storage

VERSION = 1

_NOT_PLOTTED = ("env_steps", "start")


class MetricsLog:
    """Appends and closes at each write, so that a crash loses nothing and a full disk is seen."""

    def __init__(self, run_dir: Path, start: int, env_steps: int) -> None:
        self._lines = run_dir / run_folder.METRICS
        name = f"events.out.tfevents.{int(time.time())}.sluice.{start}"
        self._events = run_dir / run_folder.TENSORBOARD / name
        with storage.saving(self._lines), self._lines.open("ab+") as file:
            file.seek(max(file.seek(0, os.SEEK_END) - 65536, 0))
            tail = file.read()
            file.truncate(
                file.tell() - len(tail.rpartition(b"\n")[2])
            )  # Half a line, from a crash.
            self._events.parent.mkdir(exist_ok=True)
        self._write_event(file_version="brain.Event:2")
        # TensorBoard then hides the points that an earlier start logged beyond its checkpoint.
        self._write_event(step=env_steps + 1, session_log={"status": event_pb2.SessionLog.START})

    def write(self, figures: dict[str, Any]) -> None:
        line = json.dumps({"version": VERSION, "time": round(time.time(), 3), **figures})
        with storage.saving(self._lines), self._lines.open("a") as file:
            file.write(line + "\n")
        values = [
            {"tag": name, "simple_value": value}
            for name, value in figures.items()
            if value is not None and name not in _NOT_PLOTTED
        ]
        self._write_event(step=figures["env_steps"], summary={"value": values})

    def _write_event(self, **fields: Any) -> None:
        event = event_pb2.Event(wall_time=time.time(), **fields)
        with storage.saving(self._events), self._events.open("ab") as file:
            RecordWriter(file).write(event.SerializeToString())
