"""Reads the metrics and evaluations that a run has logged, as curves against steps or time.

After a crash, a run resumes from its last checkpoint and logs some steps a second time. The points
that this supersedes are left out.
"""

import dataclasses
import math
from collections.abc import Mapping
from pathlib import Path
from typing import Literal

import numpy as np

from sluice_client.errors import ConfigError
from sluice_core.runs import config_history, run_folder

from .records import Record, follows_resume, is_finite, read_records
from .training_time import seconds_trained

XAxis = Literal["steps", "time"]

_NOT_METRICS = ("version", "time", "start", "env_steps")


class NoFigures(ConfigError):
    """The run has not logged anything yet."""


@dataclasses.dataclass(frozen=True)
class Curves:
    """The curves of one run. Each is an array with a row for each point: its x and its value.

    Attributes:
        training: The curve of each metric in `metrics.jsonl`, by name. It is empty for a metric
            that has been null so far.
        evaluation: The same for `evaluations.jsonl`.
        resumes: The x from which the run resumed, each time.
    """

    training: dict[str, np.ndarray]
    evaluation: dict[str, np.ndarray]
    resumes: list[float]


def read(run_dir: Path, x_axis: XAxis = "steps") -> Curves:
    """Reads a run's curves, even while it trains. Damaged lines are logged and skipped.

    With "time", x is the seconds for which the run had trained. An evaluation is then at the time
    of the weights that it played, and not at that of its result.

    Raises:
        NoFigures: The metrics are empty.
        ConfigError: They cannot be read, or have a later format.
    """
    metrics_file = run_dir / run_folder.METRICS
    logged = read_records(metrics_file)
    if not logged:
        raise NoFigures(
            f"{metrics_file} has no figures yet. Train for longer, or lower learner.log_interval."
        )
    first_steps = config_history.first_steps(run_dir)
    seconds = seconds_trained(logged, first_steps)
    timed = [record | {"time": time} for record, time in zip(logged, seconds, strict=True)]
    metrics, resumes = _without_superseded(timed, first_steps)
    evaluations = _read_evaluations(run_dir / run_folder.EVALUATIONS, metrics)

    def x_at(steps: list[float]) -> list[float]:
        if x_axis == "steps":
            return steps
        known_times = [0, *(record["time"] for record in metrics)]
        return np.interp(steps, [0, *_steps_of(metrics)], known_times).tolist()

    x_key = "env_steps" if x_axis == "steps" else "time"
    return Curves(
        training=_curves(metrics, [record[x_key] for record in metrics]),
        evaluation=_curves(evaluations, x_at(_steps_of(evaluations))),
        resumes=x_at(resumes),
    )


def _read_evaluations(path: Path, metrics: list[Record]) -> list[Record]:
    """The evaluations that no resume has superseded.

    A resume may go back over an evaluation without making one of its own, and then only the
    metrics show it.
    """
    if not path.exists():
        return []
    evaluations, _ = _without_superseded(read_records(path), first_steps={})
    first_steps_by_start: dict[int, float] = {}
    for record in metrics:
        first_steps_by_start.setdefault(record.get("start", 0), record["env_steps"])

    def is_superseded(evaluation: Record) -> bool:
        return any(
            start > evaluation.get("start", 0) and first_steps <= evaluation["env_steps"]
            for start, first_steps in first_steps_by_start.items()
        )

    return [evaluation for evaluation in evaluations if not is_superseded(evaluation)]


def _without_superseded(
    records: list[Record], first_steps: Mapping[int, int]
) -> tuple[list[Record], list[float]]:
    """The records that no resume went back over, and the steps from which the run resumed.

    `first_steps` has the step of the checkpoint from which each start resumed, where it is known.
    """
    kept: list[Record] = []
    resumes: list[float] = []
    for record in records:
        if kept and follows_resume(record, kept[-1]):
            checkpoint_step = first_steps.get(record.get("start", 0), math.inf)
            first_undone_step = min(record["env_steps"], checkpoint_step + 1)
            while kept and kept[-1]["env_steps"] >= first_undone_step:
                kept.pop()
            resumed_at = kept[-1]["env_steps"] if kept else 0
            resumes = [earlier for earlier in resumes if earlier < resumed_at]
            resumes.append(resumed_at)
        kept.append(record)
    return kept, resumes


def _steps_of(records: list[Record]) -> list[float]:
    return [record["env_steps"] for record in records]


def _curves(records: list[Record], xs: list[float]) -> dict[str, np.ndarray]:
    """The finite points of each metric, given the x of each record."""
    points: dict[str, list[tuple[float, float]]] = {}
    for record, x in zip(records, xs, strict=True):
        for name, value in record.items():
            if name in _NOT_METRICS:
                continue
            if is_finite(value):
                points.setdefault(name, []).append((x, value))
            elif value is None or isinstance(value, float):
                points.setdefault(name, [])
    return {name: np.array(rows, float).reshape(-1, 2) for name, rows in points.items()}
