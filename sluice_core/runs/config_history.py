"""Keeps, in a run folder, which config made which of the run's steps.

A start is one launch of the learner on the folder. Each start that has something to train saves its
config as `configs_used/start-0003-from-step-40000.yaml`, and as `resolved_config.yaml`.
"""

import logging
import re
from pathlib import Path

from sluice_core.config import loader, settings
from sluice_core.config.schema import Config

from . import run_folder, storage
from .checkpoints import Checkpoint

_log = logging.getLogger("sluice")

FOLDER = "configs_used"

_NAME = re.compile(r"start-([0-9]+)-from-step-([0-9]+)\.yaml")


def save_config(run_dir: Path, config: Config) -> None:
    """Writes the config into the run folder, so that the run can be resumed without naming one."""
    storage.write_atomically(run_dir / run_folder.CONFIG, loader.to_yaml(config).encode())


def report_changes(resumed: Checkpoint, config: Config) -> None:
    """Logs each key that differs from the config with which the checkpoint was saved."""
    for change in settings.changes(resumed.config(), config):
        _log.info("Changed since the checkpoint: %s", change)


def first_steps(run_dir: Path) -> dict[int, int]:
    """Returns the step from which each recorded start trained, by the start's number."""
    matches = (_NAME.fullmatch(path.name) for path in (run_dir / FOLDER).glob("*.yaml"))
    return {int(match[1]): int(match[2]) for match in matches if match}


def record(run_dir: Path, config: Config, start_number: int, resumed: Checkpoint | None) -> None:
    """Saves the config with which a start is about to train, from the checkpoint `resumed`."""
    folder = run_dir / FOLDER
    is_first_record = not any(folder.glob("*.yaml"))
    with storage.saving(folder):
        folder.mkdir(exist_ok=True)
    from_step = 0
    if resumed is not None:
        from_step = resumed.state["env_steps"]
        if is_first_record:  # Release 0.1 kept no history, and its checkpoints will be pruned.
            name = f"start-{resumed.state['start']:04}-up-to-step-{from_step}.yaml"
            storage.write_atomically(folder / name, resumed.config_path.read_bytes())
    name = f"start-{start_number:04}-from-step-{from_step}.yaml"
    storage.write_atomically(folder / name, loader.to_yaml(config).encode())
    save_config(run_dir, config)
