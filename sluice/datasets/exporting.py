"""Turns the journals of a run into a dataset, with no server."""

import contextlib
import logging
import os
import tempfile
import threading
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO, Any, NamedTuple

from replay_server.durability import identity, journal_files
from sluice_client.errors import ConfigError, DataError, Interrupted
from sluice_client.wire.layout import Layout
from sluice_client.wire.tables import TRAINING_TABLE
from sluice_core.runs import run_folder, storage
from sluice_core.spaces.actions import action_leaves, fitted

from . import journal, numpy_format, run_spaces, user_rows
from .episode_sorter import EpisodeSorter
from .progress import Progress
from .steps import Steps, array_name

_log = logging.getLogger("sluice")


class Exported(NamedTuple):
    """How much a dataset holds. If `is_rows`, its steps are a `Writer`'s rows as they were."""

    steps: int
    episodes: int
    is_rows: bool


def export_dataset(
    run_dirs: list[Path], buffer: str, output: Path, file_format: str, stop: threading.Event
) -> Exported:
    """Writes the steps in one buffer's journals to a new dataset.

    Args:
        run_dirs: A run's folder, or one for each of its shards. The run may be live.
        buffer: The buffer's name.
        output: Where the dataset appears, once it is whole.
        file_format: "minari" or "numpy".

    Raises:
        ConfigError: If `output` exists, if the folders have no such buffer or no steps in it, if
            they are of different runs, or if the format cannot hold its rows.
        Interrupted: If `stop` is set.
    """
    _check_run_dirs(run_dirs, buffer)
    _refuse_existing(output)
    settings = _shared_settings(run_dirs)
    read = Progress("Read", stop)
    written = Progress("Wrote", stop)
    with _staging(output) as staged, tempfile.TemporaryFile(dir=staged.parent) as scratch:
        sorter = _read_journals(run_dirs, buffer, file_format, scratch, read)
        is_rows = sorter.layout.alignment == "nest"
        if is_rows:
            batches = user_rows.batches(sorter, written)
            description = user_rows.description(sorter.layout)
            numpy_format.write_arrays(staged, batches, written, description)
        else:
            if buffer == TRAINING_TABLE:
                spaces = run_spaces.of_run(run_dirs[0], settings, sorter.layout)
            else:  # Its rows need not come from the run's environment.
                spaces = run_spaces.of_rows(sorter.layout)
            _write_steps(staged, output, file_format, sorter.steps(), spaces, written)
        if not written.steps:
            raise _nothing_saved(run_dirs, buffer)
    left_out = read.steps - written.steps
    if left_out > 0:
        _log.info("Left out %d steps, for want of the observation before or after.", left_out)
    return Exported(written.steps, written.episodes, is_rows)


def _write_steps(
    staged: Path,
    output: Path,
    file_format: str,
    batches: Iterator[Steps],
    spaces: run_spaces.Spaces,
    written: Progress,
) -> None:
    if spaces.env is not None:
        batches = _with_actions_as_taken(batches, spaces.action)
    if file_format == "minari":
        from . import minari_format

        minari_format.write(staged, output, batches, spaces, written)
    else:
        numpy_format.write(staged, batches, written)


def _check_run_dirs(run_dirs: list[Path], buffer: str) -> None:
    for run_dir in run_dirs:
        saved = _saved_buffers(run_dir)
        if not saved:
            raise ConfigError(
                f"{run_dir} holds no journal. Give the --run_dir of a run or a server that saves "
                "its replay, as PPO, plain tables and replay.save=false do not."
            )
        if buffer not in saved:
            raise ConfigError(
                f"{run_dir} has no saved buffer {buffer!r}. Give --buffer one of "
                f"{', '.join(saved)}."
            )
    distinct = {run_dir.resolve() for run_dir in run_dirs}
    if len(distinct) < len(run_dirs):
        raise ConfigError("--run_dir names a folder twice, which would double its steps.")


def _saved_buffers(run_dir: Path) -> list[str]:
    names = [TRAINING_TABLE, *run_folder.saved_buffers(run_dir)]
    return [name for name in names if _journal_folder(run_dir, name).is_dir()]


def _journal_folder(run_dir: Path, buffer: str) -> Path:
    return run_folder.of_buffer(run_dir, buffer) / journal_files.FOLDER


def _check_format(file_format: str, layout: Layout, buffer: str) -> None:
    """Raises `ConfigError` if such rows cannot be written in this format here."""
    if file_format != "minari":
        return
    if layout.alignment == "nest":
        raise ConfigError(
            f"Minari's format needs observations, actions and rewards, but {buffer} holds rows "
            "with fields of your own. Export it to an .npz file, with --format=numpy."
        )
    from . import minari_format  # noqa: F401 - It refuses if that extra is not installed.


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


def _read_journals(
    run_dirs: list[Path], buffer: str, file_format: str, scratch: IO[bytes], read: Progress
) -> EpisodeSorter:
    """Returns a sorter that has been given every message of every journal."""
    sorter = None
    for run_dir in run_dirs:
        for message in journal.read_messages(_journal_folder(run_dir, buffer)):
            if sorter is None:
                _check_format(file_format, message.layout, buffer)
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
        raise _nothing_saved(run_dirs, buffer)
    return sorter


def _nothing_saved(run_dirs: list[Path], buffer: str) -> ConfigError:
    where = ", ".join(map(str, run_dirs))
    if buffer != TRAINING_TABLE:
        where = f"{buffer} in {where}"
    others = [name for name in _saved_buffers(run_dirs[0]) if name != buffer]
    alternative = f", or give --buffer one of {', '.join(others)}" if others else ""
    return ConfigError(
        f"The journal of {where} holds no whole step. Collect some first{alternative}."
    )


def _with_actions_as_taken(batches: Iterable[Steps], action_space: Any) -> Iterator[Steps]:
    """Replaces the policy's actions, which replay holds, with those that the environment got."""
    spaces = {array_name(leaf.field): leaf.space for leaf in action_leaves(action_space)}
    for steps in batches:
        yield steps | {name: fitted(space, steps[name]) for name, space in spaces.items()}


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
