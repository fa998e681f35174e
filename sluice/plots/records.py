"""Parses `metrics.jsonl` and `evaluations.jsonl`, even while a learner is writing to them."""

import json
import logging
import math
from pathlib import Path
from typing import Any

from sluice_client.errors import ConfigError
from sluice_core.runs import run_folder

_log = logging.getLogger("sluice")

# One line of a log. Its `start` is how many learners had run before the one that wrote it.
Record = dict[str, Any]


def read_records(path: Path) -> list[Record]:
    """Returns the intact records of a log. Damaged lines are logged and skipped.

    Raises:
        ConfigError: The file cannot be read, or has a later format.
    """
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


def _parse(line: str, path: Path) -> Record | None:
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
    is_intact = is_finite(record.get("env_steps")) and is_finite(record.get("start", 0))
    return record if is_intact else None


def is_finite(value: Any) -> bool:
    """Returns whether a record's value is a number that can be drawn."""
    return type(value) in (int, float) and math.isfinite(value)


def follows_resume(record: Record, previous: Record) -> bool:
    """Returns whether the run was resumed between two successive records."""
    is_new_learner = record.get("start") != previous.get("start")
    return is_new_learner or record["env_steps"] < previous["env_steps"]
