"""`metrics.jsonl` and `evaluations.jsonl`, and the same figures as TensorBoard events."""

import collections
import contextlib
import json
import os
import time
from pathlib import Path
from typing import Any

from tensorboard.compat.proto import event_pb2
from tensorboard.summary.writer.record_writer import RecordWriter

from sluice_client.errors import Unavailable
from sluice_client.network.connection import Connection
from sluice_core.monitoring import figures
from sluice_core.runs import run_folder, storage

from ..coordination.coordinator import Coordinator
from ..progress.counters import Progress

VERSION = 1

_SYSTEM_SECONDS = 5.0


class MetricsLog:
    """Appends and closes at each write, so that a crash loses nothing and a full disk is seen."""

    def __init__(self, run_dir: Path, start: int, env_steps: int) -> None:
        self._lines = run_dir / run_folder.METRICS
        name = f"events.out.tfevents.{int(time.time())}.sluice.{start}"
        self._events = run_dir / run_folder.TENSORBOARD / name
        self._evaluations = run_dir / run_folder.EVALUATIONS
        self._start, self._system_at = start, 0.0
        with storage.saving(run_dir):
            self._lines.touch()
            for path in filter(Path.exists, (self._lines, self._evaluations)):
                _drop_half_line(path)
            self._events.parent.mkdir(exist_ok=True)
        self._write_event(file_version="brain.Event:2")
        # TensorBoard then hides the points that an earlier start logged beyond its checkpoint.
        self._write_event(step=env_steps + 1, session_log={"status": event_pb2.SessionLog.START})

    def write(self, values: dict[str, Any]) -> None:
        self._append(self._lines, values)
        self._plot(values["env_steps"], {k: v for k, v in values.items() if k != "env_steps"})

    def write_evaluation(self, result: dict[str, Any]) -> None:
        self._append(self._evaluations, result)
        self._plot(result["env_steps"], {"evaluation_return": result["mean_return"]})

    def has_evaluated(self, progress: Progress) -> bool:
        try:
            last = json.loads(self._evaluations.read_bytes().splitlines()[-1])
            return (last["env_steps"], last["updates"]) == (progress.env_steps, progress.updates)
        except (OSError, LookupError, ValueError):
            return False

    def write_system(self, step: int, coordinator: Coordinator) -> None:
        """Now and then, what Prometheus would get: summed over shards, and averaged over actors."""
        if time.monotonic() - self._system_at < _SYSTEM_SECONDS:
            return
        self._system_at, found = time.monotonic(), coordinator.figures()
        with contextlib.suppress(Unavailable):
            servers = coordinator.servers
            for shard, tables in coordinator.shards.each(Connection.tables, servers).items():
                found += figures.of_server(servers[shard], tables)
        for actor in coordinator.actors.values():
            found += figures.of_actor(actor.stats)
        tags = collections.defaultdict(list)
        for name, value, table in found:
            tags[name.replace("_", "/", 1) + (f"/{table}" if table else "")].append(value)
        sums = {
            tag: sum(v) / (len(v) if tag.startswith("actor/") else 1) for tag, v in tags.items()
        }
        self._plot(step, sums)

    def _append(self, path: Path, values: dict[str, Any]) -> None:
        line = {"version": VERSION, "time": round(time.time(), 3), "start": self._start, **values}
        with storage.saving(path), path.open("a") as file:
            file.write(json.dumps(line) + "\n")

    def _plot(self, step: int, values: dict[str, Any]) -> None:
        points = [{"tag": k, "simple_value": v} for k, v in values.items() if v is not None]
        self._write_event(step=step, summary={"value": points})

    def _write_event(self, **fields: Any) -> None:
        event = event_pb2.Event(wall_time=time.time(), **fields)
        with storage.saving(self._events), self._events.open("ab") as file:
            RecordWriter(file).write(event.SerializeToString())


def _drop_half_line(path: Path) -> None:
    """A crash may have left one."""
    with path.open("ab+") as file:
        file.seek(max(file.seek(0, os.SEEK_END) - 65536, 0))
        half = file.read().rpartition(b"\n")[2]
        file.truncate(file.tell() - len(half))
