"""Which run a replay folder belongs to, so that another cannot mix its steps in."""

import logging
import uuid
from pathlib import Path

import msgspec

from sluice_client.errors import ConfigError, DataError
from sluice_client.wire.layout import Layout
from sluice_core.replay_spec import ReplaySpec
from sluice_core.runs import run_folder, storage

from . import journal_files

_log = logging.getLogger("sluice")

VERSION = 1
FILE = "run.json"


def check(folder: Path, spec: ReplaySpec) -> str | None:
    """The folder's run id, if it has a readable one. Changes nothing."""
    try:
        saved = storage.read_record(folder / FILE, VERSION)
    except DataError:
        return None
    layout = spec.layout
    if layout is not None:
        current = spec.saved_settings
        run_folder.check_unchanged(saved["settings"], current, folder, run_folder.RESUME_FIX)
    if layout is not None and saved["layout"] is not None:
        difference = layout.difference(msgspec.convert(saved["layout"], Layout), f"in {folder}")
        if difference is not None:
            raise ConfigError(
                f"env.id: the environment does not match the saved rows: {difference}. "
                f"{run_folder.RESUME_FIX}"
            )
    return saved["run_id"]


def establish(folder: Path, spec: ReplaySpec) -> str:
    """The folder's run id, which is made at its first use."""
    run_id, path = check(folder, spec), folder / FILE
    if run_id is not None:
        if spec.buffer and spec.buffer.journaled and not (folder / journal_files.FOLDER).exists():
            _log.warning("Saved replay is missing: %s has no journal. Starting empty.", folder)
        return run_id
    if path.exists():
        _log.warning("%s is damaged. Kept it as %s.", path, storage.set_aside(path))
    run_id = uuid.uuid4().hex
    content = {"settings": spec.saved_settings, "layout": msgspec.to_builtins(spec.layout)}
    storage.write_record(path, VERSION, {"run_id": run_id, **content})
    return run_id
