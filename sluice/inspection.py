"""Reports what a run's folder holds, and checks every checksum in it, without changing it."""

import functools
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from replay_server.durability import identity, journal_files, snapshot_files
from replay_server.priorities import saved as saved_priorities
from replay_server.store import queue_store, read_positions
from replay_server.weights import files as weights_files
from sluice_client.errors import ConfigError, DataError
from sluice_client.wire.tables import TRAINING_TABLE
from sluice_core.config import loader
from sluice_core.evaluation.results import read_result
from sluice_core.runs import checkpoints, run_folder, storage

_LISTINGS = 3  # A live run may replace what was listed while it is being read.


class _IntactFolder(NamedTuple):
    path: Path
    manifest: dict[str, Any]


def inspect_run(run_dir: Path) -> dict[str, Any]:
    """Returns the report that `sluice inspect --json` prints. The run may be live.

    Damage is listed under "problems". Raises `ConfigError` if the folder holds no run.
    """
    replay_dir = run_dir / run_folder.REPLAY
    if not replay_dir.is_dir() and not (run_dir / checkpoints.FOLDER).is_dir():
        run_folder.refuse_folder_of_seeds(run_dir)
        raise ConfigError(f"{run_dir} holds no checkpoints and no replay. Give a run's folder.")
    problems: list[str] = []
    kept = _intact_folders(lambda: checkpoints.paths(run_dir), checkpoints.VERSION, problems)
    best = _intact_folders(lambda: checkpoints.best_paths(run_dir), checkpoints.VERSION, problems)
    earlier_best = _intact_folders(
        lambda: checkpoints.earlier_best_paths(run_dir), checkpoints.VERSION, problems
    )
    _check_evaluations([*earlier_best, *best], problems)
    snapshots = _intact_folders(
        lambda: snapshot_files.paths(replay_dir / snapshot_files.FOLDER),
        snapshot_files.VERSION,
        problems,
    )
    _check_records(run_dir, problems)
    for config_path in [run_dir / run_folder.CONFIG, *replay_dir.glob("*.yaml")]:
        _check_config(config_path, problems)
    journal = _survey_journal(replay_dir / journal_files.FOLDER, problems)
    buffers = {
        name: _survey_journal(run_folder.of_buffer(run_dir, name) / journal_files.FOLDER, problems)
        for name in run_folder.saved_buffers(run_dir)
    }
    weights = _survey_weights(run_dir / run_folder.WEIGHTS, problems)
    latest = kept[-1].manifest["state"] if kept else {"env_steps": 0, "updates": 0}
    return {
        "env_steps": latest["env_steps"],
        "updates": latest["updates"],
        "checkpoints": [
            {"path": str(path), "env_steps": manifest["state"]["env_steps"]}
            for path, manifest in kept
        ],
        "best": str(best[-1].path) if best else None,
        "replay": journal,
        "buffers": buffers,
        "weights": weights,
        "snapshots": [
            {"path": str(path), "tables": manifest["tables"]} for path, manifest in snapshots
        ],
        "set_aside": sorted(map(str, _set_aside(run_dir))),
        "problems": problems,
        "ok": not problems,
    }


def _intact_folders(
    list_folders: Callable[[], Sequence[Path]], version: int, problems: list[str]
) -> list[_IntactFolder]:
    """Returns the folders whose checksums match, and adds the others' damage to `problems`."""
    intact = []
    seen = set()
    for _ in range(_LISTINGS):
        for path in list_folders():
            if path in seen:
                continue
            seen.add(path)
            try:
                intact.append(_IntactFolder(path, storage.verify_folder(path, version)))
            except DataError as error:
                if path.exists():  # If not, a live run has pruned it.
                    problems.append(str(error))
    return intact


def _check_evaluations(best: Sequence[_IntactFolder], problems: list[str]) -> None:
    """Adds any damage in the results of these checkpoints, which no manifest covers."""
    for path, _ in best:
        try:
            read_result(path)
        except DataError as error:
            if path.exists():  # If not, a live run has found a better one.
                problems.append(str(error))


def _check_config(path: Path, problems: list[str]) -> None:
    """Adds a saved config that cannot be loaded to `problems`. It has no checksum."""
    if not path.exists():
        return
    try:
        loader.load(path)
    except ConfigError as error:
        problems.append(str(error))


def _set_aside(run_dir: Path) -> list[Path]:
    """Returns the files and folders that earlier starts found damaged, and moved away."""
    checkpoints_dir = run_dir / checkpoints.FOLDER
    replay_dir = run_dir / run_folder.REPLAY
    folders = [
        run_dir,
        checkpoints_dir,
        checkpoints_dir / checkpoints.BEST,
        replay_dir / snapshot_files.FOLDER,
        run_dir / run_folder.WEIGHTS,
    ]
    for folder in _buffer_folders(run_dir):
        folders += [folder, folder / journal_files.FOLDER]
    return [path for folder in folders for path in folder.glob("damaged/*")]


def _buffer_folders(run_dir: Path) -> list[Path]:
    names = [TRAINING_TABLE, *run_folder.saved_buffers(run_dir)]
    return [run_folder.of_buffer(run_dir, name) for name in names]


def _check_records(run_dir: Path, problems: list[str]) -> None:
    """Adds any damage in the run's small files to `problems`."""
    replay_dir = run_dir / run_folder.REPLAY
    versions = {
        replay_dir / read_positions.FILE: read_positions.VERSION,
        replay_dir / identity.FILE: identity.VERSION,
        run_dir / run_folder.STARTS: run_folder.STARTS_VERSION,
    }
    for folder in _buffer_folders(run_dir):
        versions[folder / queue_store.FILE] = queue_store.VERSION
    readers: dict[Path, Callable[[Path], object]] = {
        path: functools.partial(storage.read_record, version=version)
        for path, version in versions.items()
    }
    for folder in _buffer_folders(run_dir):
        readers |= {folder / name: read for name, read in saved_priorities.READERS.items()}
    for path, read in readers.items():
        if not path.exists():
            continue
        try:
            read(path)
        except DataError as error:
            problems.append(str(error))


def _survey_journal(folder: Path, problems: list[str]) -> dict[str, Any]:
    """Returns the journal's size, and adds any damage in it to `problems`."""
    survey = journal_files.Survey(segments=[], total_steps=0, problems=[])
    if folder.is_dir():
        survey = journal_files.survey(folder)
    problems.extend(survey.problems)
    return {
        "steps": survey.archived.steps + sum(segment.steps for segment in survey.segments),
        "bytes": survey.archived.bytes + sum(segment.bytes for segment in survey.segments),
        "segments": len(survey.segments),
        "archived_steps": survey.archived.steps,
        "total_steps": survey.total_steps,
    }


def _survey_weights(folder: Path, problems: list[str]) -> dict[str, dict[str, int]]:
    """Returns the version and size of each name's intact weights, and adds the others' damage."""
    intact = {}
    for name, path in weights_files.paths(folder).items():
        try:
            version = weights_files.read_head(path).history.version
            packed_bytes = sum(map(len, weights_files.read_pieces(path)))
        except DataError as error:
            problems.append(str(error))
        except OSError as error:
            if path.exists():  # If not, a live server has set it aside.
                problems.append(f"{path} cannot be read ({error.strerror})")
        else:
            intact[name] = {"version": version, "bytes": packed_bytes}
    return intact
