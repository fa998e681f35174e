"""Gives a config that names no capacity the one with which a run folder's replay was written.

The default could be smaller, and further writing would then remove steps that nobody gave up.
"""

import logging
from pathlib import Path
from typing import Any

import msgspec

from sluice_client.errors import ConfigError, DataError
from sluice_core.config import checks, loader
from sluice_core.config.schema import Config
from sluice_core.validation import BadKey

from . import run_folder, storage

_log = logging.getLogger("sluice")

_JOURNAL_INDEX = Path(run_folder.REPLAY, "journal", "index.json")
_JOURNAL_VERSION = 1
# A journal deletes whole files, so it holds a little more than its capacity.
_MOST_STEPS_PER_CAPACITY = 1.125


def with_saved_capacity(config: Config, run_dir: Path | None) -> Config:
    """Returns the config with the folder's `replay.capacity_steps`, unless it gives its own.

    It changes no file. A config that does not use saved replay is returned as it is.
    """
    if run_dir is None or not config.replay.has_default_capacity or not config.keeps_journal:
        return config
    capacity_steps = _saved_capacity(run_dir, default=config.replay.capacity_steps)
    if capacity_steps == config.replay.capacity_steps:
        return config
    return _with_capacity(config, capacity_steps, run_dir)


def with_at_least_written_capacity(config: Config, run_dir: Path) -> Config:
    """Raises the config's capacity to that with which the folder's steps were last written."""
    written = _read_journal_index(run_dir).get("capacity_steps") or 0
    if written <= config.replay.capacity_steps or not config.keeps_journal:
        return config
    return _with_capacity(config, written, run_dir)


def _with_capacity(config: Config, capacity_steps: int, run_dir: Path) -> Config:
    replay = msgspec.structs.replace(config.replay, capacity_steps=capacity_steps)
    adapted = msgspec.structs.replace(config, replay=replay)
    try:
        checks.check(adapted)
    except BadKey:  # Too small for the other keys, so the default is larger, and removes nothing.
        return config
    _log.info("Keeping the replay.capacity_steps of %s, which is %d.", run_dir, capacity_steps)
    return adapted


def _saved_capacity(run_dir: Path, default: int) -> int:
    index = _read_journal_index(run_dir)
    recorded = index.get("capacity_steps")
    if recorded is not None:
        return recorded
    # Release 0.1.0 recorded none, and a learner's folder may have no journal.
    saved_steps = sum(segment["steps"] for segment in index.get("segments", []))
    configured = _configured_capacity(run_dir)
    for capacity in (configured, default):
        if capacity is not None and saved_steps <= capacity * _MOST_STEPS_PER_CAPACITY:
            return capacity
    return saved_steps


def _read_journal_index(run_dir: Path) -> dict[str, Any]:
    try:
        return storage.read_record(run_dir / _JOURNAL_INDEX, _JOURNAL_VERSION)
    except DataError:  # There is none, or the server will report its damage.
        return {}


def _configured_capacity(run_dir: Path) -> int | None:
    try:
        return loader.load(run_dir / run_folder.CONFIG).replay.capacity_steps
    except ConfigError:
        return None
