"""`sluice export-replay`."""

import contextlib
import logging
import os
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO, Any

import numpy as np

from replay_server.durability import identity, journal_files
from sluice.datasets import journal, numpy_format, run_spaces
from sluice.datasets.episode_sorter import EpisodeSorter
from sluice.datasets.progress import Progress
from sluice.datasets.steps import Steps
from sluice_client.errors import ConfigError, DataError, Interrupted
from sluice_core.processes import cli
from sluice_core.processes.stopping import StopRequest
from sluice_core.runs import run_folder, storage
from sluice_core.spaces.actions import for_environment

_log = logging.getLogger("sluice")


def _define(flags: cli.Flags) -> None:
    flags.add_text("run_dir", "A run's folder, which may be live, or its shards' with commas.")
    flags.add_text("output", "The new dataset: a folder for Minari, a file for NumPy.")
    flags.add_text("format", "minari or numpy (default: numpy if --output ends in .npz).")


def _run(flags: cli.Flags, stop: StopRequest) -> int:
    run_dirs = _run_dirs(flags)
    output = Path(flags.required("output")).expanduser()
    kind = flags.format or ("numpy" if output.suffix == ".npz" else "minari")
    if kind not in ("minari", "numpy"):
        raise ConfigError(f"--format must be minari or numpy, but it is {kind!r}.")
    _refuse_existing(output)
    if kind == "minari":  # Refuses at once if that extra is not installed.
        from sluice.datasets import minari_format
    settings = _shared_settings(run_dirs)
    read, written = Progress("Read", stop), Progress("Wrote", stop)
    with _staging(output) as staged, tempfile.TemporaryFile(dir=staged.parent) as scratch:
        spool = _spool(run_dirs, scratch, read)
        described = run_spaces.of_run(run_dirs[0], settings, spool.layout)
        batches = spool.steps()
        if described.env is not None:
            batches = _with_actions_as_taken(batches, described.action)
        if kind == "minari":
            minari_format.write(staged, output, batches, described, written)
        else:
            numpy_format.write(staged, batches, written)
        if not written.steps:
            raise _nothing_saved(run_dirs)
    if left_out := read.steps - written.steps:
        _log.info("Left out %d steps, for want of the observation before or after.", left_out)
    print(f"Wrote {written.steps:,} steps in {written.episodes:,} episodes to {output}.")
    return 0


def _run_dirs(flags: cli.Flags) -> list[Path]:
    names = [flags.run_dir] if flags.folder().is_dir() else flags.run_dir.split(",")
    run_dirs = [Path(name).expanduser() for name in names]
    for run_dir in run_dirs:
        if not _journal(run_dir).is_dir():
            raise ConfigError(
                f"{run_dir} holds no journal. Give the --run_dir of a run or a server that saves "
                "its replay, as PPO, plain tables and replay.save=false do not."
            )
    if len(set(map(Path.resolve, run_dirs))) < len(run_dirs):
        raise ConfigError("--run_dir names a folder twice, which would double its steps.")
    return run_dirs


def _journal(run_dir: Path) -> Path:
    return run_dir / run_folder.REPLAY / journal_files.FOLDER


def _shared_settings(run_dirs: list[Path]) -> dict[str, str]:
    shared: dict[str, str] = {}
    for run_dir in run_dirs:
        with contextlib.suppress(DataError):  # The journal can be read without it.
            path = run_dir / run_folder.REPLAY / identity.FILE
            settings = storage.read_record(path, identity.VERSION)["settings"]
            shared = shared or settings
            run_folder.check_unchanged(settings, shared, run_dir, "Export each run on its own.")
    return shared


def _spool(run_dirs: list[Path], scratch: IO[bytes], read: Progress) -> EpisodeSorter:
    spool = None
    for run_dir in run_dirs:
        for message in journal.read_messages(_journal(run_dir)):
            spool = spool or EpisodeSorter(scratch, message.layout)
            if message.layout != spool.layout and (
                difference := spool.layout.difference(message.layout, f"in {run_dir}")
            ):
                raise ConfigError(f"The runs differ: {difference}. Export each run on its own.")
            spool.add(message)
            read.add(message.steps)
        if spool is not None:
            spool.end_journal()
    if spool is None:
        raise _nothing_saved(run_dirs)
    return spool


def _nothing_saved(run_dirs: list[Path]) -> ConfigError:
    names = ", ".join(map(str, run_dirs))
    return ConfigError(f"The journal of {names} holds no whole step. Collect some first.")


def _with_actions_as_taken(batches: Iterable[Steps], space: Any) -> Iterator[Steps]:
    for steps in batches:
        yield steps | {"actions": np.array(for_environment(space, steps["actions"]))}


def _refuse_existing(output: Path) -> None:
    if os.path.lexists(output):
        raise ConfigError(f"{output} exists already. Remove it, or choose another --output.")


@contextlib.contextmanager
def _staging(output: Path) -> Iterator[Path]:
    """A path to write to, which becomes `output` only once it is whole and on the disk."""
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


COMMAND = cli.Command(
    "Writes saved replay as a Minari or NumPy dataset, with no server.", _define, _run
)
