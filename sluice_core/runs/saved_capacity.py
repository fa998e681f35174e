"""Gives a config that names no capacity the one with which a run folder's replay was written.

The default could be smaller, and further writing would then remove steps that nobody gave up.
"""

import logging
from pathlib import Path
from typing import Any

import msgspec

from sluice_client.errors import ConfigError, DataError
from sluice_client.wire.tables import TRAINING_TABLE, config_key
from sluice_core.config import checks, loader
from sluice_core.config.schema import Config
from sluice_core.validation import BadKey

from . import run_folder, storage

_log = logging.getLogger("sluice")

_JOURNAL_INDEX = Path("journal", "index.json")
_JOURNAL_VERSION = 2
# A journal deletes whole files, so it holds a little more than its capacity.
_MOST_STEPS_PER_CAPACITY = 1.125


def with_saved_capacity(config: Config, run_dir: Path | None) -> Config:
    """Returns the config with the folder's `capacity_steps` for each buffer that gives none.

    It changes no file. A config that does not use saved replay is returned as it is.
    """
    if run_dir is None:
        return config
    for name, buffer in config.replay.buffers.items():
        written = _written_capacity(run_dir, name)
        if buffer.has_default_capacity and written not in (0, buffer.capacity_steps):
            config = _with_capacity(config, written, run_dir, name)
    if not config.replay.has_default_capacity or not config.keeps_journal:
        return config
    capacity_steps = _saved_capacity(run_dir, default=config.replay.capacity_steps)
    if capacity_steps == config.replay.capacity_steps:
        return config
    return _with_capacity(config, capacity_steps, run_dir)


def with_at_least_written_capacity(config: Config, run_dir: Path, buffer: str) -> Config:
    """Raises a buffer's capacity to that with which its saved steps were last written."""
    written = _written_capacity(run_dir, buffer)
    if buffer == TRAINING_TABLE:
        is_too_low = config.keeps_journal and config.replay.capacity_steps < written
    else:
        is_too_low = config.replay.buffers[buffer].capacity_steps < written
    return _with_capacity(config, written, run_dir, buffer) if is_too_low else config


def _written_capacity(run_dir: Path, buffer: str) -> int:
    """Returns 0 if the buffer's journal does not say."""
    return _read_journal_index(run_dir, buffer).get("capacity_steps") or 0


def _with_capacity(
    config: Config, capacity_steps: int, run_dir: Path, buffer: str = TRAINING_TABLE
) -> Config:
    if buffer == TRAINING_TABLE:
        replay = msgspec.structs.replace(config.replay, capacity_steps=capacity_steps)
    else:
        buffers = config.replay.buffers.copy()
        buffers[buffer] = msgspec.structs.replace(buffers[buffer], capacity_steps=capacity_steps)
        replay = msgspec.structs.replace(config.replay, buffers=buffers)
    adapted = msgspec.structs.replace(config, replay=replay)
    try:
        checks.check(adapted)
    except BadKey:  # Too small for the other keys, so the default is larger, and removes nothing.
        return config
    key = config_key(buffer, "capacity_steps")
    _log.info("Keeping the %s of %s, which is %d.", key, run_dir, capacity_steps)
    return adapted


def _saved_capacity(run_dir: Path, default: int) -> int:
    index = _read_journal_index(run_dir, TRAINING_TABLE)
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


def _read_journal_index(run_dir: Path, buffer: str) -> dict[str, Any]:
    path = run_folder.of_buffer(run_dir, buffer) / _JOURNAL_INDEX
    try:
        return storage.read_record(path, _JOURNAL_VERSION, earliest_version=1)
    except DataError:  # There is none, or the server will report its damage.
        return {}


def _configured_capacity(run_dir: Path) -> int | None:
    try:
        return loader.load(run_dir / run_folder.CONFIG).replay.capacity_steps
    except ConfigError:
        return None
