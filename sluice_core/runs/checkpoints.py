"""The learner's checkpoints in a run folder. Reading one runs no code from it."""

import dataclasses
import logging
import re
import shutil
from pathlib import Path
from typing import Any

import numpy as np

from sluice_client.errors import ConfigError, DataError
from sluice_core.config import loader
from sluice_core.config.schema import Config

from . import storage

_log = logging.getLogger("sluice")

VERSION = 1
FOLDER = "checkpoints"
BEST = "best"  # Inside FOLDER, where pruning does not reach.


@dataclasses.dataclass(frozen=True)
class Checkpoint:
    """A checkpoint whose files have been verified."""

    path: Path
    state: dict[str, Any]

    @property
    def config_path(self) -> Path:
        return self.path / "config.yaml"

    def config(self) -> Config:
        return loader.load(self.config_path)

    def policy(self) -> bytes:
        return (self.path / _policy_file(self.config())).read_bytes()

    def arrays(self) -> dict[str, np.ndarray]:
        with np.load(self.path / "arrays.npz", allow_pickle=False) as arrays:
            return dict(arrays)


def _policy_file(config: Config) -> str:
    is_onnx = config.agent is None or config.agent.policy_is_onnx
    return "policy.onnx" if is_onnx else "policy.npz"


def _number(path: Path) -> int:
    return int(path.name.split("-")[0])


def paths(run_dir: Path) -> list[Path]:
    """Oldest first."""
    return _listed(run_dir / FOLDER)


def best_paths(run_dir: Path) -> list[Path]:
    """The last is the best so far. There are two only after a crash."""
    return _listed(run_dir / FOLDER / BEST)


def _listed(folder: Path) -> list[Path]:
    found = folder.glob("*")
    return sorted((p for p in found if re.fullmatch(r"\d+-step-\d+", p.name)), key=_number)


def verify(path: Path) -> Checkpoint:
    return Checkpoint(path, storage.verify_folder(path, VERSION)["state"])


def latest(run_dir: Path, *, quiet: bool = False) -> Checkpoint | None:
    """The newest sound checkpoint, or None if there never was one. Changes nothing."""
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
    checkpoint = latest(run_dir)
    if checkpoint is None:
        raise ConfigError(f"{run_dir} holds no checkpoint. Give the folder of a training run.")
    return checkpoint


def choose(run_dir: Path, which: str | None) -> Checkpoint:
    """`which` is latest, best, a kept checkpoint's step or its folder's name or path."""
    if which is None or which == "latest":
        return require_latest(run_dir)
    if "/" in which.rstrip("/") or (Path(which) / storage.MANIFEST).exists():
        path = Path(which).expanduser()
        if not (path / storage.MANIFEST).exists():
            raise ConfigError(f"{path} is not a checkpoint. Give the folder of one, or its step.")
        return verify(path)
    best, wanted = best_paths(run_dir), which.rstrip("/").replace("_", "")
    found = best
    if wanted != BEST:
        kept = best + paths(run_dir)
        found = [path for path in kept if wanted in (path.name, path.name.rpartition("-")[2])]
    if not found:
        steps = ", ".join(path.name.rpartition("-")[2] for path in paths(run_dir)) or "none"
        more = f"{BEST} exists only with learner.eval_interval" if not best else f"there is {BEST}"
        raise ConfigError(f"{run_dir} has no checkpoint {which!r}. Its steps are {steps}; {more}.")
    return verify(found[-1])


def set_aside_after(run_dir: Path, checkpoint: Checkpoint) -> None:
    """Moves the damaged checkpoints that `latest` passed over out of the way of pruning."""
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
    """Writes a checkpoint and then removes those beyond `learner.keep_checkpoints`."""
    folder, earlier = run_dir / FOLDER, paths(run_dir)
    number = _number(earlier[-1]) + 1 if earlier else 0
    final = folder / f"{number:06}-step-{state['env_steps']}"
    staged = folder / (storage.STAGING_PREFIX + final.name)
    with storage.saving(final):
        folder.mkdir(exist_ok=True)
        storage.clear_staging(folder)
        try:
            staged.mkdir()
            np.savez(staged / "arrays.npz", **arrays)
            (staged / _policy_file(config)).write_bytes(policy)
            (staged / "config.yaml").write_text(loader.to_yaml(config), encoding="utf-8")
            storage.commit_folder(staged, final, VERSION, {"state": state})
        finally:
            shutil.rmtree(staged, ignore_errors=True)
        for path in [*earlier, final][: -config.learner.keep_checkpoints]:
            storage.remove_folder(path)
    return final
