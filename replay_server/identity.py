"""Which run a replay folder belongs to, so that another cannot mix its steps in."""

import logging
import uuid
from pathlib import Path

import msgspec

from sluice_core import run_folder, storage
from sluice_core.config import REPLAY_KEYS, Config
from sluice_core.errors import ConfigError, DataError
from sluice_core.layout import Layout

from . import journal_files

_log = logging.getLogger("sluice")

VERSION = 1
FILE = "run.json"


def check(folder: Path, config: Config, layout: Layout | None) -> str | None:
    """The folder's run id, if it has a readable one. Changes nothing."""
    try:
        saved = storage.read_record(folder / FILE, VERSION)
    except DataError:
        return None
    if config.agent is not None:
        current = config.settings(REPLAY_KEYS)
        run_folder.check_unchanged(saved["settings"], current, folder, run_folder.RESUME_FIX)
    if layout is not None and saved["layout"] is not None:
        difference = layout.difference(msgspec.convert(saved["layout"], Layout), f"in {folder}")
        if difference is not None:
            raise ConfigError(
                f"env.id: the environment does not match the saved rows: {difference}. "
                f"{run_folder.RESUME_FIX}"
            )
    return saved["run_id"]


def establish(folder: Path, config: Config, layout: Layout | None) -> str:
    """The folder's run id, which is made at its first use."""
    run_id, path = check(folder, config, layout), folder / FILE
    if run_id is not None:
        if config.keeps_journal and not (folder / journal_files.FOLDER).exists():
            _log.warning("Saved replay is missing: %s has no journal. Starting empty.", folder)
        return run_id
    if path.exists():
        _log.warning("%s is damaged. Kept it as %s.", path, storage.set_aside(path))
    run_id = uuid.uuid4().hex
    content = {"settings": config.settings(REPLAY_KEYS), "layout": msgspec.to_builtins(layout)}
    storage.write_record(path, VERSION, {"run_id": run_id, **content})
    return run_id
