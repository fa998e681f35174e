"""Reads the metrics and evaluations that a run has logged, as curves against its steps.

After a crash, a run resumes from its last checkpoint and logs some steps a second time. The points
that this supersedes are left out.
"""

import dataclasses
import json
import logging
import math
from pathlib import Path
from typing import Any

import numpy as np

from sluice_client.errors import ConfigError
from sluice_core.runs import run_folder

_log = logging.getLogger("sluice")


# One line of a log. Its `start` is how many learners had run before the one that wrote it.
_Record = dict[str, Any]


@dataclasses.dataclass(frozen=True)
class Curves:
    """The curves of one run. Each array has a row for each point.

    Attributes:
        returns: The steps, and the mean return in training.
        throughput: The steps, and the steps per second.
        evaluations: The steps, and the mean and the standard deviation of an evaluation's returns.
        resumes: The steps from which the run resumed.
    """

    returns: np.ndarray
    throughput: np.ndarray
    evaluations: np.ndarray
    resumes: list[float]


def read(run_dir: Path) -> Curves:
    """Reads a run's curves, even while it trains. Damaged lines are logged and skipped.

    Raises:
        ConfigError: The folder has no metrics, or has them in a later format.
    """
    metrics_file = run_dir / run_folder.METRICS
    if not metrics_file.is_file():
        raise ConfigError(f"{run_dir} has no {run_folder.METRICS}. Give a training run's folder.")
    metrics, resumes = _without_superseded(_read_records(metrics_file))
    if not metrics:
        raise ConfigError(
            f"{metrics_file} has no figures yet. Train for longer, or lower learner.log_interval."
        )
    evaluations = _read_evaluations(run_dir / run_folder.EVALUATIONS, metrics)
    return Curves(
        returns=_curve(metrics, "mean_return"),
        throughput=_curve(metrics, "steps_per_second"),
        evaluations=_curve(evaluations, "mean_return", "std_return"),
        resumes=resumes,
    )


def _read_evaluations(path: Path, metrics: list[_Record]) -> list[_Record]:
    """The evaluations that no resume has superseded.

    A resume may go back over an evaluation without making one of its own, and then only the
    metrics show it.
    """
    if not path.exists():
        return []
    evaluations, _ = _without_superseded(_read_records(path))
    first_steps_by_start: dict[int, float] = {}
    for record in metrics:
        first_steps_by_start.setdefault(record.get("start", 0), record["env_steps"])

    def is_superseded(evaluation: _Record) -> bool:
        return any(
            start > evaluation.get("start", 0) and first_steps <= evaluation["env_steps"]
            for start, first_steps in first_steps_by_start.items()
        )

    return [evaluation for evaluation in evaluations if not is_superseded(evaluation)]


def _read_records(path: Path) -> list[_Record]:
    """The intact records of a JSON Lines file."""
    try:
        lines = path.read_text(encoding="utf-8-sig", errors="replace").split("\n")
    except OSError as error:
        raise ConfigError(f"Cannot read {path}: {error.strerror}. Fix that, then retry.") from None
    records = []
    damaged = []
    for number, line in enumerate(lines, 1):
        record = _parse(line, path)
        if record is not None:
            records.append(record)
        elif line.strip() and number < len(lines):  # The last may still be being written.
            damaged.append(number)
    if damaged:
        _log.warning(
            "Skipped %d damaged lines of %s, from line %d.", len(damaged), path, damaged[0]
        )
    return records


def _parse(line: str, path: Path) -> _Record | None:
    """The record on a line, or None if the line is damaged."""
    try:
        record = json.loads(line)
    except ValueError:
        return None
    if not isinstance(record, dict):
        return None
    if record.get("version", run_folder.METRICS_VERSION) != run_folder.METRICS_VERSION:
        raise ConfigError(
            f"{path} has format {record['version']}, "
            f"and this release reads {run_folder.METRICS_VERSION}. "
            "Upgrade Sluice."
        )
    is_intact = _is_finite(record.get("env_steps")) and _is_finite(record.get("start", 0))
    return record if is_intact else None


def _without_superseded(records: list[_Record]) -> tuple[list[_Record], list[float]]:
    """The records that no later one went back over, and the steps from which the run resumed."""
    kept: list[_Record] = []
    resumes: list[float] = []
    for record in records:
        if kept and _follows_resume(record, kept[-1]):
            while kept and kept[-1]["env_steps"] >= record["env_steps"]:
                kept.pop()
            resumed_at = kept[-1]["env_steps"] if kept else 0
            resumes = [earlier for earlier in resumes if earlier < resumed_at]
            resumes.append(resumed_at)
        kept.append(record)
    return kept, resumes


def _follows_resume(record: _Record, previous: _Record) -> bool:
    is_new_learner = record.get("start") != previous.get("start")
    return is_new_learner or record["env_steps"] < previous["env_steps"]


def _curve(records: list[_Record], key: str, *other_keys: str) -> np.ndarray:
    """A row for each record with a finite `key`: its steps, that value, and the others or 0."""
    points = []
    for record in records:
        if _is_finite(record.get(key)):
            others = [record[other] if _is_finite(record.get(other)) else 0 for other in other_keys]
            points.append([record["env_steps"], record[key], *others])
    return np.array(points, float).reshape(-1, 2 + len(other_keys))


def _is_finite(value: Any) -> bool:
    return isinstance(value, int | float) and math.isfinite(value)
