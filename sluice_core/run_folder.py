"""The parts of a run folder, and which changes a run can resume under."""

from pathlib import Path

import msgspec

from . import checkpoints, config_loader, storage
from .checkpoints import Checkpoint
from .config import NETWORK_KEYS, REPLAY_KEYS, Config
from .environments import Task
from .errors import ConfigError
from .layout import Layout

CONFIG = "resolved_config.yaml"  # Not config.yaml, which may be the user's own.
METRICS = "metrics.jsonl"
EVALUATIONS = "evaluations.jsonl"
TENSORBOARD = "tensorboard"
STARTS = "learner.json"
STARTS_VERSION = 1
LEARNER_LOCK = "learner.lock"
REPLAY = "replay"  # The server's part. All else is the learner's.
SERVER_LOCK = f"{REPLAY}/server.lock"

RESUME_FIX = "Change it back, choose another --run_dir, or start over with `sluice train --fresh`."


def save_config(run_dir: Path, config: Config) -> None:
    storage.write_atomically(run_dir / CONFIG, config_loader.to_yaml(config).encode())


def check_unchanged(saved: dict[str, str], current: dict[str, str], where: Path, fix: str) -> None:
    for key, was in saved.items():
        if (now := current.get(key, "not set")) != was:
            raise ConfigError(f"{key} is {now}, but {where} was saved with {was}. {fix}")


def check_policy_fits(checkpoint: Checkpoint, task: Task) -> None:
    """An environment's code can change under the same id."""
    keys = ("env.frame_stack", "agent.type")
    current, fix = task.config.settings(keys), "Change it back."
    check_unchanged(checkpoint.config().settings(keys), current, checkpoint.path, fix)
    saved, layout = msgspec.convert(checkpoint.state["layout"], Layout), task.layout
    if (difference := layout.difference(saved, f"in {checkpoint.path}")) is not None:
        raise ConfigError(f"env.id: the environment does not suit the saved policy: {difference}.")


def starting_points(
    run_dir: Path, task: Task, *, quiet: bool = False
) -> tuple[Checkpoint | None, Checkpoint | None]:
    """The checkpoint to resume and, if there is none, the one whose weights to start from.

    Refuses a config that does not suit it, and changes nothing.
    """
    resumed = checkpoints.latest(run_dir, quiet=quiet)
    if resumed is None:
        return None, initial_checkpoint(task.config)
    keys = REPLAY_KEYS + NETWORK_KEYS
    check_unchanged(
        resumed.config().settings(keys), task.config.settings(keys), run_dir, RESUME_FIX
    )
    check_policy_fits(resumed, task)
    return resumed, None


def initial_checkpoint(config: Config) -> Checkpoint | None:
    """The checkpoint that `learner.init_from` names: a run folder, or one checkpoint in it."""
    if config.learner.init_from is None:
        return None
    path = Path(config.learner.init_from).expanduser()
    checkpoint = checkpoints.verify(path) if (path / "arrays.npz").exists() else None
    if (checkpoint := checkpoint or checkpoints.latest(path)) is None:
        raise ConfigError(f"learner.init_from: {path} holds no checkpoint. Give a run folder.")
    saved = checkpoint.config().settings(NETWORK_KEYS)
    fix = "Use the same network, or remove learner.init_from."
    check_unchanged(saved, config.settings(NETWORK_KEYS), path, fix)
    return checkpoint
