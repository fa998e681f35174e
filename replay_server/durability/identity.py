"""Records which run a replay folder belongs to, so that another run cannot mix its steps in."""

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
    """Checks that a server of this spec may use a replay folder, without changing the folder.

    Returns:
        The folder's run id, or None if it has none that can be read.

    Raises:
        ConfigError: The spec has a layout, and the folder was saved with another layout or with
            other settings.
    """
    try:
        saved = storage.read_record(folder / FILE, VERSION)
    except DataError:
        return None
    if spec.layout is not None:
        run_folder.check_unchanged(
            saved["settings"], spec.saved_settings, folder, run_folder.RESUME_FIX
        )
        if saved["layout"] is not None:
            _check_layout(spec.layout, msgspec.convert(saved["layout"], Layout), folder)
    return saved["run_id"]


def establish(folder: Path, spec: ReplaySpec) -> str:
    """Like `check`, but gives a folder that has no readable run id a new one, and returns it."""
    run_id = check(folder, spec)
    if run_id is not None:
        expects_journal = spec.buffer is not None and spec.buffer.journaled
        if expects_journal and not (folder / journal_files.FOLDER).exists():
            _log.warning("Saved replay is missing: %s has no journal. Starting empty.", folder)
        return run_id
    path = folder / FILE
    if path.exists():
        kept_as = storage.set_aside(path)
        _log.warning("%s is damaged. Kept it as %s.", path, kept_as)
    run_id = uuid.uuid4().hex
    content = {
        "run_id": run_id,
        "settings": spec.saved_settings,
        "layout": msgspec.to_builtins(spec.layout),
    }
    storage.write_record(path, VERSION, content)
    return run_id


def _check_layout(layout: Layout, saved_layout: Layout, folder: Path) -> None:
    difference = layout.difference(saved_layout, f"in {folder}")
    if difference is not None:
        raise ConfigError(
            f"env.id: the environment does not match the saved rows: {difference}. "
            f"{run_folder.RESUME_FIX}"
        )
