"""The file in a checkpoint's folder that holds the result of its evaluation."""

from pathlib import Path
from typing import Any

from sluice_core.runs import storage

_FILE = "evaluation.json"
_VERSION = 1


def write_result(checkpoint: Path, result: dict[str, Any]) -> None:
    """Saves an evaluation's result in the folder of the checkpoint that was evaluated."""
    storage.write_record(checkpoint / _FILE, _VERSION, result)


def read_result(checkpoint: Path) -> dict[str, Any]:
    """Returns what `write_result` saved. Raises `DataError` if it is missing or damaged."""
    return storage.read_record(checkpoint / _FILE, _VERSION)
