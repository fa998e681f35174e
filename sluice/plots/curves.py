"""A run's logged figures as curves, without the points that a resume superseded."""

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

_VERSION = 1

Line = dict[str, Any]


@dataclasses.dataclass(frozen=True)
class Curves:
    """Each curve has a row for each point: `env_steps`, and then the figures."""

    returns: np.ndarray
    throughput: np.ndarray
    evaluations: np.ndarray  # The mean, and the deviation.
    resumes: list[float]


def read(run_dir: Path) -> Curves:
    if not (run_dir / run_folder.METRICS).is_file():
        raise ConfigError(f"{run_dir} has no {run_folder.METRICS}. Give a training run's folder.")
    metrics, resumes = _surviving(_lines(run_dir / run_folder.METRICS))
    if not metrics:
        raise ConfigError(
            f"{run_dir / run_folder.METRICS} has no figures yet. Train for longer, or lower "
            "learner.log_interval."
        )
    evaluations = (
        _lines(run_dir / run_folder.EVALUATIONS)
        if (run_dir / run_folder.EVALUATIONS).exists()
        else []
    )
    # A later start may have gone back over an evaluation without making one of its own.
    began = {line.get("start", 0): line["env_steps"] for line in reversed(metrics)}
    evaluations = [
        line
        for line in _surviving(evaluations)[0]
        if all(
            line["env_steps"] < at for start, at in began.items() if start > line.get("start", 0)
        )
    ]
    return Curves(
        _curve(metrics, "mean_return"),
        _curve(metrics, "steps_per_second"),
        _curve(evaluations, "mean_return", "std_return"),
        resumes,
    )


def _lines(path: Path) -> list[Line]:
    try:
        texts = path.read_text(encoding="utf-8-sig", errors="replace").split("\n")
    except OSError as error:
        raise ConfigError(f"Cannot read {path}: {error.strerror}. Fix that, then retry.") from None
    lines, damaged = [], []
    for number, text in enumerate(texts, 1):
        try:
            line = json.loads(text)
        except ValueError:
            line = None
        if isinstance(line, dict) and line.get("version", _VERSION) != _VERSION:
            raise ConfigError(
                f"{path} has format {line['version']}, and this release reads {_VERSION}. "
                "Upgrade Sluice."
            )
        if isinstance(line, dict) and all(
            map(_finite, (line.get("env_steps"), line.get("start", 0)))
        ):
            lines.append(line)
        elif text.strip() and number < len(texts):  # The last may still be being written.
            damaged.append(number)
    if damaged:
        _log.warning(
            "Skipped %d damaged lines of %s, from line %d.", len(damaged), path, damaged[0]
        )
    return lines


def _surviving(lines: list[Line]) -> tuple[list[Line], list[float]]:
    """The lines that no later one went back over, and the steps at which the run resumed."""
    kept: list[Line] = []
    resumes: list[float] = []
    for line in lines:
        steps = line["env_steps"]
        if kept and (line.get("start") != kept[-1].get("start") or steps < kept[-1]["env_steps"]):
            while kept and kept[-1]["env_steps"] >= steps:
                kept.pop()
            resumed_at = kept[-1]["env_steps"] if kept else 0
            resumes = [*(earlier for earlier in resumes if earlier < resumed_at), resumed_at]
        kept.append(line)
    return kept, resumes


def _curve(lines: list[Line], key: str, *others: str) -> np.ndarray:
    points = [
        [line["env_steps"], line[key], *(line[k] if _finite(line.get(k)) else 0 for k in others)]
        for line in lines
        if _finite(line.get(key))
    ]
    return np.array(points, float).reshape(-1, 2 + len(others))


def _finite(value: Any) -> bool:
    return isinstance(value, int | float) and math.isfinite(value)
