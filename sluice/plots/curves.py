"""Reads the metrics and evaluations that a run has logged, as curves against its progress.

After a crash, a run resumes from its last checkpoint and logs some steps a second time. The points
that this supersedes are left out.
"""

import dataclasses
import logging
import math
from collections.abc import Mapping
from pathlib import Path
from typing import Literal

import numpy as np

from sluice_client.errors import ConfigError
from sluice_core.runs import config_history, run_folder

from .records import Record, follows_resume, is_finite, read_records
from .training_time import seconds_trained

_log = logging.getLogger("sluice")

XAxis = Literal["steps", "updates", "time"]

_X_KEYS = {"steps": "env_steps", "updates": "updates", "time": "time"}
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

    if x_axis == "steps" and not metrics[-1]["env_steps"]:
        _log.warning("%s has taken no steps. Plot it with --x_axis=updates.", run_dir)
    x_key = _X_KEYS[x_axis]
    metric_xs = _values(metrics, x_key)
    if x_axis == "time":
        evaluation_xs = _interpolated(_progress(evaluations), _progress(metrics), metric_xs)
    else:
        evaluation_xs = _values(evaluations, x_key)
    return Curves(
        training=_curves(metrics, metric_xs),
        evaluation=_curves(evaluations, evaluation_xs),
        resumes=_interpolated(resumes, _values(metrics, "env_steps"), metric_xs),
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


def _values(records: list[Record], key: str) -> list[float]:
    return [record[key] if is_finite(record.get(key)) else 0 for record in records]


def _progress(records: list[Record]) -> list[float]:
    """A count that grows throughout a run, even while it trains offline and takes no steps."""
    return np.add(_values(records, "env_steps"), _values(records, "updates")).tolist()


def _interpolated(wanted: list[float], known: list[float], xs: list[float]) -> list[float]:
    """The x at each `wanted` count, given the `xs` at the `known` counts. Both begin at zero."""
    return np.interp(wanted, [0, *known], [0, *xs]).tolist()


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
