"""Writes `metrics.jsonl` and `evaluations.jsonl`, and the same figures as TensorBoard events."""

import json
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tensorboard.compat.proto import event_pb2
from tensorboard.plugins.hparams import summary_v2 as hparams
from tensorboard.summary.writer.record_writer import RecordWriter

from sluice_core.config import settings
from sluice_core.config.schema import Config
from sluice_core.envs import info_metrics
from sluice_core.runs import run_folder, storage

from ..json_lines import drop_unfinished_line
from ..progress.counters import Progress


class MetricsLog:
    """Appends to a run folder's logs.

    It opens and closes a file at each write, so that a crash loses nothing and a full disk is seen.

    Args:
        run_dir: The run folder.
        start_number: How many learners ran on the folder before this one. Each line records it.
        env_steps: The step at which this learner starts.
    """

    def __init__(self, run_dir: Path, start_number: int, env_steps: int) -> None:
        self._start_number = start_number
        self._metrics_path = run_dir / run_folder.METRICS
        self._evaluations_path = run_dir / run_folder.EVALUATIONS
        events_name = f"events.out.tfevents.{int(time.time())}.sluice.{start_number}"
        self._events_path = run_dir / run_folder.TENSORBOARD / events_name
        with storage.saving(run_dir):
            self._metrics_path.touch()
            drop_unfinished_line(self._metrics_path)
            drop_unfinished_line(self._evaluations_path)
            self._events_path.parent.mkdir(exist_ok=True)
        self._write_event(file_version="brain.Event:2")
        # TensorBoard then hides the points that an earlier learner logged beyond its checkpoint.
        self._write_event(step=env_steps + 1, session_log={"status": event_pb2.SessionLog.START})

    def write(self, values: dict[str, Any]) -> None:
        """Adds a line to `metrics.jsonl`, and plots its values against its `env_steps`."""
        self._append_line(self._metrics_path, values)
        plotted = {name: value for name, value in values.items() if name != "env_steps"}
        self.plot(values["env_steps"], plotted)

    def write_evaluation(self, result: dict[str, Any]) -> None:
        """Adds a line to `evaluations.jsonl`, and plots its mean return and its metrics."""
        self._append_line(self._evaluations_path, result)
        values = {"return": result["mean_return"], **info_metrics.among(result)}
        tagged = {f"evaluation_{name}": value for name, value in values.items()}
        self.plot(result["env_steps"], tagged)

    def write_hyperparameters(self, config: Config) -> None:
        """Lists the config's keys in TensorBoard's HParams tab. A list or a mapping is JSON."""
        values = {}
        for key, text in settings.of_all_keys(config).items():
            value = json.loads(text)
            values[key] = value if isinstance(value, bool | int | float | str) else text
        self._write_event(summary=hparams.hparams_pb(values))

    def plot(self, step: int, values: Mapping[str, float | None]) -> None:
        """Adds a point for each value to TensorBoard alone. None is left out."""
        points = [
            {"tag": tag, "simple_value": value}
            for tag, value in values.items()
            if value is not None
        ]
        self._write_event(step=step, summary={"value": points})

    def has_evaluated(self, progress: Progress) -> bool:
        """Returns whether the last evaluation on record is of the run as it stands."""
        try:
            last = json.loads(self._evaluations_path.read_bytes().splitlines()[-1])
            return last["env_steps"] == progress.env_steps and last["updates"] == progress.updates
        except (OSError, LookupError, ValueError):
            return False

    def _append_line(self, path: Path, values: dict[str, Any]) -> None:
        line = {
            "version": run_folder.METRICS_VERSION,
            "time": round(time.time(), 3),
            "start": self._start_number,
            **values,
        }
        with storage.saving(path), path.open("a") as file:
            file.write(json.dumps(line) + "\n")

    def _write_event(self, **fields: Any) -> None:
        event = event_pb2.Event(wall_time=time.time(), **fields)
        with storage.saving(self._events_path), self._events_path.open("ab") as file:
            RecordWriter(file).write(event.SerializeToString())
