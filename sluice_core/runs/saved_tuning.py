"""Keeps what `sluice tune` has set in the run folder, so that a resumed run goes on with it."""

import logging
from pathlib import Path

import msgspec

from sluice_client.errors import DataError
from sluice_client.wire.tuning import FlushInterval, Tuning

from . import run_folder, storage

_log = logging.getLogger("sluice")

_VERSION = 1


def save(run_dir: Path, tuning: Tuning, configured: FlushInterval) -> None:
    """Saves a tuning, with the config's `actors.flush_interval` whose place it takes."""
    content = {"tuning": msgspec.to_builtins(tuning), "configured_flush_interval": configured}
    storage.write_record(run_dir / run_folder.TUNING, _VERSION, content)


def resume(run_dir: Path, configured: FlushInterval) -> Tuning:
    """Returns the saved tuning, or an empty one if there is none or it is damaged.

    If `configured`, the config's `actors.flush_interval`, has changed since the save, it is the
    user's later wish. The saved tuning is then removed.
    """
    path = run_dir / run_folder.TUNING
    if not path.exists():
        return Tuning()
    try:
        content = storage.read_record(path, _VERSION)
    except DataError as error:
        _log.warning("%s. Kept it as %s. Run `sluice tune` again.", error, storage.set_aside(path))
        return Tuning()
    if content["configured_flush_interval"] != configured:
        remove(run_dir)
        return Tuning()
    return msgspec.convert(content["tuning"], Tuning)


def remove(run_dir: Path) -> None:
    """Removes the saved tuning, if there is one, so that the config's interval applies."""
    path = run_dir / run_folder.TUNING
    with storage.saving(path):
        path.unlink(missing_ok=True)
