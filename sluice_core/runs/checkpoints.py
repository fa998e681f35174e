"""Saves, finds and reads the learner's checkpoints in a run folder.

A checkpoint is a folder with a name such as `000012-step-40000`: its serial number, and the
environment steps so far. Reading one runs no code from it.
"""

import dataclasses
import logging
import os
import re
import shutil
from pathlib import Path
from typing import Any

import numpy as np

from sluice_client.errors import ConfigError, DataError
from sluice_core.config import loader
from sluice_core.config.schema import Config

from . import run_folder, storage

_log = logging.getLogger("sluice")

VERSION = 2  # Version 1 has no arrays for rescaling, as its networks saw unscaled values.
FOLDER = "checkpoints"
BEST = "best"  # Inside FOLDER, where pruning does not reach.
ARRAYS = "arrays.npz"

_CONFIG = "config.yaml"
_NAME = re.compile(r"\d+-step-\d+")


@dataclasses.dataclass(frozen=True)
class Checkpoint:
    """A checkpoint whose files have been verified.

    Attributes:
        path: Its folder.
        state: The learner's counters and other plain values, such as "env_steps" and "layout".
    """

    path: Path
    state: dict[str, Any]

    @property
    def config_path(self) -> Path:
        """The file that holds the config with which the checkpoint was saved."""
        return self.path / _CONFIG

    def config(self) -> Config:
        """Reads the config with which the checkpoint was saved."""
        return loader.load(self.config_path)

    def policy(self) -> bytes:
        """Reads the policy's model, in the form that `Policy.load` takes."""
        return (self.path / _policy_file(self.config())).read_bytes()

    def arrays(self) -> dict[str, np.ndarray]:
        """Reads the learner's variables, such as weights and optimizer state, by name."""
        with np.load(self.path / ARRAYS, allow_pickle=False) as arrays:
            return dict(arrays)


def _policy_file(config: Config) -> str:
    is_onnx = config.agent is None or config.agent.policy_is_onnx
    return "policy.onnx" if is_onnx else "policy.npz"


def _number(path: Path) -> int:
    return int(path.name.split("-")[0])


def _step_text(path: Path) -> str:
    return path.name.rpartition("-")[2]


def paths(run_dir: Path) -> list[Path]:
    """Returns the folders of a run's checkpoints, oldest first and unverified."""
    return _listed(run_dir / FOLDER)


def best_paths(run_dir: Path) -> list[Path]:
    """Returns the folders of the checkpoints that were kept for the best evaluation.

    The last is the best so far. There are two only after a crash.
    """
    return _listed(run_dir / FOLDER / BEST)


def earlier_best_paths(run_dir: Path) -> list[Path]:
    """Returns the folders of the checkpoints that were the best until the evaluation changed."""
    return sorted((run_dir / FOLDER / BEST).glob("earlier-*"))


def _listed(folder: Path) -> list[Path]:
    found = [path for path in folder.glob("*") if _NAME.fullmatch(path.name)]
    return sorted(found, key=_number)


def verify(path: Path) -> Checkpoint:
    """Checks the files of the checkpoint at `path` against their checksums, and returns it.

    Raises `DataError` if it is damaged, and `ConfigError` if it has a later release's format.
    """
    return Checkpoint(path, storage.verify_folder(path, VERSION)["state"])


def latest(run_dir: Path, *, quiet: bool = False) -> Checkpoint | None:
    """Returns a run's newest sound checkpoint, or None if it has none. It changes no file.

    Damaged ones are passed over, with a warning unless `quiet`. Raises `DataError` if all are.
    """
    found = paths(run_dir)
    for path in reversed(found):
        try:
            return verify(path)
        except DataError as error:
            if not quiet:
                _log.warning("A checkpoint is damaged: %s. Falling back to the one before.", error)
    if found:
        raise DataError(
            f"Every checkpoint in {run_dir / FOLDER} is damaged. Restore one from a backup, or "
            "move that folder away to train new networks on the saved replay."
        )
    return None


def require_latest(run_dir: Path) -> Checkpoint:
    """Returns a run's newest sound checkpoint, and raises `ConfigError` if it has none."""
    checkpoint = latest(run_dir)
    if checkpoint is None:
        run_folder.refuse_folder_of_seeds(run_dir)
        raise ConfigError(f"{run_dir} holds no checkpoint. Give the folder of a training run.")
    return checkpoint


def choose(run_dir: Path, which: str | None) -> Checkpoint:
    """Returns the checkpoint that a user asks for.

    Args:
        run_dir: The run folder.
        which: "latest" (or None), "best", or a checkpoint's step, folder name or path.

    Raises:
        ConfigError: There is no such checkpoint.
        DataError: It is damaged.
    """
    if which is None or which == "latest":
        return require_latest(run_dir)
    if "/" in which.rstrip("/") or (Path(which) / storage.MANIFEST).exists():
        path = Path(os.path.expanduser(which)).absolute()
        if not (path / storage.MANIFEST).exists():
            raise ConfigError(f"{path} is not a checkpoint. Give the folder of one, or its step.")
        return verify(path)
    wanted = which.rstrip("/").replace("_", "")  # A step may be typed as 100_000.
    best = best_paths(run_dir)
    if wanted == BEST:
        found = best
    else:
        kept = best + paths(run_dir)
        found = [path for path in kept if wanted in (path.name, _step_text(path))]
    if not found:
        run_folder.refuse_folder_of_seeds(run_dir)
        steps = ", ".join(_step_text(path) for path in paths(run_dir)) or "none"
        hint = f"there is {BEST}" if best else f"{BEST} exists only with learner.eval_interval"
        raise ConfigError(f"{run_dir} has no checkpoint {which!r}. Its steps are {steps}; {hint}.")
    return verify(found[-1])


def set_aside_after(run_dir: Path, checkpoint: Checkpoint) -> None:
    """Moves the checkpoints that are newer than `checkpoint` to where pruning does not reach.

    Those are the damaged ones that `latest` passed over.
    """
    for path in paths(run_dir):
        if _number(path) > _number(checkpoint.path):
            _log.warning("Kept the damaged checkpoint as %s.", storage.set_aside(path))


def save(
    run_dir: Path,
    config: Config,
    state: dict[str, Any],
    arrays: dict[str, np.ndarray],
    policy: bytes,
) -> Path:
    """Writes a checkpoint and returns its folder. Only `learner.keep_checkpoints` are kept.

    Blocks until it is on the disk. Raises `SluiceError` if it cannot be written.
    """
    folder = run_dir / FOLDER
    earlier = paths(run_dir)
    number = _number(earlier[-1]) + 1 if earlier else 0
    final = folder / f"{number:06}-step-{state['env_steps']}"
    staged = folder / (storage.STAGING_PREFIX + final.name)
    with storage.saving(final):
        folder.mkdir(exist_ok=True)
        storage.clear_staging(folder)
        try:
            staged.mkdir()
            np.savez(staged / ARRAYS, **arrays)
            (staged / _policy_file(config)).write_bytes(policy)
            (staged / _CONFIG).write_text(loader.to_yaml(config), encoding="utf-8")
            storage.commit_folder(staged, final, VERSION, {"state": state})
        finally:
            shutil.rmtree(staged, ignore_errors=True)
        surplus = [*earlier, final][: -config.learner.keep_checkpoints]
        for path in surplus:
            storage.remove_folder(path)
    return final
