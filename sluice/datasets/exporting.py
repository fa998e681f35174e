"""Turns the journals of a run into a dataset, with no server."""

import contextlib
import logging
import os
import tempfile
import threading
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO, Any

import numpy as np

from replay_server.durability import identity, journal_files
from sluice_client.errors import ConfigError, DataError, Interrupted
from sluice_core.runs import run_folder, storage
from sluice_core.spaces.actions import for_environment

from . import journal, numpy_format, run_spaces
from .episode_sorter import EpisodeSorter
from .progress import Progress
from .steps import Steps

_log = logging.getLogger("sluice")


def export_dataset(
    run_dirs: list[Path], output: Path, file_format: str, stop: threading.Event
) -> Progress:
    """Writes the steps in these folders' journals to a new dataset, and returns how many it wrote.

    Args:
        run_dirs: A run's folder, or one for each of its shards. The run may be live.
        output: Where the dataset appears, once it is whole.
        file_format: "minari" or "numpy".

    Raises:
        ConfigError: If `output` exists, or if the folders hold no steps or are of different runs.
        Interrupted: If `stop` is set.
    """
    _check_run_dirs(run_dirs)
    _refuse_existing(output)
    if file_format == "minari":
        from . import minari_format  # Refuses at once if that extra is not installed.
    settings = _shared_settings(run_dirs)
    read = Progress("Read", stop)
    written = Progress("Wrote", stop)
    with _staging(output) as staged, tempfile.TemporaryFile(dir=staged.parent) as scratch:
        sorter = _read_journals(run_dirs, scratch, read)
        spaces = run_spaces.of_run(run_dirs[0], settings, sorter.layout)
        batches = sorter.steps()
        if spaces.env is not None:
            batches = _with_actions_as_taken(batches, spaces.action)
        if file_format == "minari":
            minari_format.write(staged, output, batches, spaces, written)
        else:
            numpy_format.write(staged, batches, written)
        if not written.steps:
            raise _nothing_saved(run_dirs)
    left_out = read.steps - written.steps
    if left_out:
        _log.info("Left out %d steps, for want of the observation before or after.", left_out)
    return written


def _check_run_dirs(run_dirs: list[Path]) -> None:
    for run_dir in run_dirs:
        if not _journal_folder(run_dir).is_dir():
            raise ConfigError(
                f"{run_dir} holds no journal. Give the --run_dir of a run or a server that saves "
                "its replay, as PPO, plain tables and replay.save=false do not."
            )
    distinct = {run_dir.resolve() for run_dir in run_dirs}
    if len(distinct) < len(run_dirs):
        raise ConfigError("--run_dir names a folder twice, which would double its steps.")


def _journal_folder(run_dir: Path) -> Path:
    return run_dir / run_folder.REPLAY / journal_files.FOLDER


def _shared_settings(run_dirs: list[Path]) -> dict[str, str]:
    """Returns the settings that the replay was saved with, which must be alike in every folder."""
    shared: dict[str, str] = {}
    for run_dir in run_dirs:
        path = run_dir / run_folder.REPLAY / identity.FILE
        with contextlib.suppress(DataError):  # The journal can be read without that file.
            settings = storage.read_record(path, identity.VERSION)["settings"]
            shared = shared or settings
            run_folder.check_unchanged(settings, shared, run_dir, "Export each run on its own.")
    return shared


def _read_journals(run_dirs: list[Path], scratch: IO[bytes], read: Progress) -> EpisodeSorter:
    """Returns a sorter that has been given every message of every journal."""
    sorter = None
    for run_dir in run_dirs:
        for message in journal.read_messages(_journal_folder(run_dir)):
            if sorter is None:
                sorter = EpisodeSorter(scratch, message.layout)
            if message.layout != sorter.layout:
                difference = sorter.layout.difference(message.layout, f"in {run_dir}")
                if difference:
                    raise ConfigError(f"The runs differ: {difference}. Export each run on its own.")
            sorter.add(message)
            read.add(message.steps)
        if sorter is not None:
            sorter.end_journal()
    if sorter is None:
        raise _nothing_saved(run_dirs)
    return sorter


def _nothing_saved(run_dirs: list[Path]) -> ConfigError:
    names = ", ".join(map(str, run_dirs))
    return ConfigError(f"The journal of {names} holds no whole step. Collect some first.")


def _with_actions_as_taken(batches: Iterable[Steps], action_space: Any) -> Iterator[Steps]:
    """Replaces the policy's actions, which replay holds, with those that the environment got."""
    for steps in batches:
        actions = np.array(for_environment(action_space, steps["actions"]))
        yield steps | {"actions": actions}


def _refuse_existing(output: Path) -> None:
    if os.path.lexists(output):
        raise ConfigError(f"{output} exists already. Remove it, or choose another --output.")


@contextlib.contextmanager
def _staging(output: Path) -> Iterator[Path]:
    """Yields a path to write to, which becomes `output` only once it is whole and on the disk."""
    try:
        output.parent.mkdir(parents=True, exist_ok=True)
        folder = tempfile.TemporaryDirectory(prefix=storage.STAGING_PREFIX, dir=output.parent)
    except OSError as error:
        raise ConfigError(
            f"Cannot write in {output.parent}: {error.strerror}. Check --output."
        ) from None
    with folder, storage.saving(output):
        staged = Path(folder.name).absolute() / "dataset"  # Minari mishandles a relative path.
        try:
            yield staged
        except Interrupted:
            _log.info("Stopped, with nothing written.")
            raise
        for path in (staged, *staged.rglob("*")):
            storage.sync(path)
        try:
            output.hardlink_to(staged)  # Unlike a rename, it never replaces a file.
        except OSError:  # Also for a folder, and where there are no links.
            _refuse_existing(output)
            staged.rename(output)
        storage.sync(output.parent)
