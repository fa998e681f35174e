"""Reads the runs in the folders that a user names, and groups the seeds of each config."""

import collections
import dataclasses
import logging
import os
from collections.abc import Hashable, Sequence
from pathlib import Path

from sluice_client.errors import ConfigError
from sluice_core.config import loader, settings
from sluice_core.config.settings import Settings
from sluice_core.runs import run_folder

from . import curves, finding
from .curves import Curves, XAxis

_log = logging.getLogger("sluice")

# Runs that differ only in these keys are seeds of one config.
_IGNORED_KEYS = (
    "seed",
    "connect_timeout_seconds",
    "max_restarts",
    "learner.log_interval",
    "learner.checkpoint_interval",
    "learner.keep_checkpoints",
)


@dataclasses.dataclass(frozen=True)
class Run:
    """A run that is to be drawn.

    Attributes:
        settings: Its config, less the keys that seeds may differ in. It is empty if unknown.
        seed: Its seed, as text, if that is known.
    """

    folder: Path
    curves: Curves
    settings: Settings = dataclasses.field(default_factory=dict)
    seed: str | None = None


@dataclasses.dataclass(frozen=True)
class Group:
    """Runs that are drawn as one curve.

    Attributes:
        folder: The folder after which it is named, which other groups may share.
    """

    folder: Path
    runs: list[Run]


def read_groups(folders: Sequence[Path], x_axis: XAxis, *, separate: bool) -> list[Group]:
    """Returns a group for each folder that is a run, and for each config under any other folder.

    With `separate`, every run is a group of its own.

    Raises:
        ConfigError: A folder has no run with figures, or a run's logs cannot be read.
    """
    groups: dict[tuple[Path, ...], Group] = {}  # So that folders which overlap repeat none.
    for folder in folders:
        if finding.is_run(folder):
            found = [Group(folder, [Run(folder, curves.read(folder, x_axis))])]
        elif separate:
            found = [Group(run.folder, [run]) for run in _read_runs_under(folder, x_axis)]
        else:
            found = by_config(_read_runs_under(folder, x_axis))
        for group in found:
            groups.setdefault(tuple(run.folder for run in group.runs), group)
    return list(groups.values())


def by_config(runs: Sequence[Run]) -> list[Group]:
    """Groups the runs that share a config. A run whose config is unknown stays alone.

    A seed that comes twice shows that the experiment was repeated, as on other code or another
    machine. Only runs in the same parent folder are then put together.
    """
    same_config: dict[Hashable, list[Run]] = collections.defaultdict(list)
    for run in runs:
        same_config[frozenset(run.settings.items()) or run.folder].append(run)
    groups = []
    for members in same_config.values():
        is_repeated = len({run.seed for run in members}) < len(members)
        parts = collections.defaultdict(list)
        for run in members:
            parts[run.folder.parent if is_repeated else None].append(run)
        groups += [Group(_folder_of(part), part) for part in parts.values()]
    return groups


def _folder_of(runs: list[Run]) -> Path:
    """The folder that holds these runs or, if it has only a name such as `seed-0`, its parent."""
    folder = Path(os.path.commonpath([run.folder for run in runs]))
    return folder if run_folder.seed_of(folder) is None else folder.parent


def _read_runs_under(parent: Path, x_axis: XAxis) -> list[Run]:
    folders = finding.runs_under(parent)
    if not folders:
        raise ConfigError(
            f"{parent} has no {run_folder.METRICS}, nor has any folder up to {finding.MOST_LEVELS} "
            "levels under it. Give a training run's folder, or a folder of runs."
        )
    runs = []
    for folder in folders:
        try:
            runs.append(_read_run(folder, x_axis))
        except curves.NoFigures:
            _log.warning("Left out %s, which has no figures yet.", folder)
    if not runs:
        raise ConfigError(
            f"No run in {parent} has figures yet. Train for longer, or lower learner.log_interval."
        )
    return runs


def _read_run(folder: Path, x_axis: XAxis) -> Run:
    run_curves = curves.read(folder, x_axis)
    try:
        all_keys = settings.of_all_keys(loader.load(folder / run_folder.CONFIG))
    except ConfigError:
        _log.warning("%s is drawn alone, as its %s cannot be loaded.", folder, run_folder.CONFIG)
        return Run(folder, run_curves)
    shared = {key: value for key, value in all_keys.items() if key not in _IGNORED_KEYS}
    return Run(folder, run_curves, shared, all_keys["seed"])
