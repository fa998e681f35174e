"""Prepares the folder of a run that is about to start, resume or start over."""

import contextlib
import logging
import time
from collections.abc import Iterator
from pathlib import Path

from replay_server.durability import identity
from sluice_client.errors import ConfigError
from sluice_core.config import loader
from sluice_core.config.schema import Config
from sluice_core.config.to_replay_spec import replay_spec
from sluice_core.envs.task import Task
from sluice_core.resuming import initial_checkpoint, starting_points
from sluice_core.runs import checkpoints, config_history, locks, run_folder, storage
from sluice_core.runs.config_history import save_config

_log = logging.getLogger("sluice")

_LOCK = "train.lock"
_ROLES_CONFIG = ".roles_config.yaml"  # It lasts only as long as the lock is held.
# What `--fresh` moves. All else stays, such as the user's own files and the cache of CUDA kernels.
_RUN_PARTS = (
    run_folder.CONFIG,
    run_folder.METRICS,
    run_folder.EVALUATIONS,
    run_folder.FLUSH_INTERVALS,
    run_folder.TUNING,
    run_folder.TENSORBOARD,
    run_folder.STARTS,
    run_folder.REPLAY,
    checkpoints.FOLDER,
    config_history.FOLDER,
)


def check_can_claim(run_dir: Path, task: Task, *, fresh: bool) -> None:
    """Raises `ConfigError` if the folder is in use, or a role would refuse to start in it.

    It changes nothing. `fresh` says that the run is to start over, and not to resume.
    """
    locks.check_unlocked(run_dir / run_folder.LEARNER_LOCK, "learner")
    locks.check_unlocked(run_dir / run_folder.SERVER_LOCK, "server")
    locks.check_unlocked(run_dir / _LOCK, "sluice train")
    if fresh:
        _check_can_start_over(run_dir, task)
    else:
        _check_can_resume(run_dir, task)


@contextlib.contextmanager
def claimed_run_folder(run_dir: Path, config: Config, *, fresh: bool) -> Iterator[Path]:
    """Locks the folder against a second `sluice train`, and yields a config file for the roles.

    The config of a new run is saved. That of a run with a checkpoint is left for the learner to
    replace, which it does only if it trains further.

    With `fresh`, an earlier run is first moved into a folder inside. Call `check_can_claim` before.
    """
    with locks.locked(run_dir / _LOCK, "sluice train"):
        if fresh:
            _move_earlier_run_aside(run_dir)
        if not checkpoints.paths(run_dir):
            save_config(run_dir, config)
        roles_config = run_dir / _ROLES_CONFIG
        storage.write_atomically(roles_config, loader.to_yaml(config).encode())
        try:
            yield roles_config
        finally:
            roles_config.unlink(missing_ok=True)


def _check_can_resume(run_dir: Path, task: Task) -> None:
    """Makes the checks that the learner and the server make when they start."""
    starting_points(run_dir, task, quiet=True)
    identity.check(run_dir / run_folder.REPLAY, replay_spec(task.config, task.layout))


def _check_can_start_over(run_dir: Path, task: Task) -> None:
    initial = initial_checkpoint(task.config)
    if initial and initial.path.resolve().parent == (run_dir / checkpoints.FOLDER).resolve():
        raise ConfigError(
            "learner.init_from is the run that --fresh would move. Choose another --run_dir."
        )


def _move_earlier_run_aside(run_dir: Path) -> None:
    parts = [run_dir / name for name in _RUN_PARTS if (run_dir / name).exists()]
    parts += run_folder.later_shards(run_dir)
    if not parts:
        return
    previous = run_dir / time.strftime(f"{run_folder.PREVIOUS_PREFIX}%Y%m%d-%H%M%S")
    with storage.saving(previous):
        previous.mkdir()
        for path in parts:
            path.rename(previous / path.name)
    _log.info("Moved the earlier run to %s.", previous)
