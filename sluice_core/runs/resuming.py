"""Which checkpoint a run starts from, and which changes of config it can resume under."""

from pathlib import Path

import msgspec

from sluice_client.errors import ConfigError
from sluice_client.wire.layout import Layout
from sluice_core.config import loader, settings
from sluice_core.config.schema import Config
from sluice_core.envs.task import Task

from . import checkpoints, storage
from .checkpoints import Checkpoint
from .run_folder import CONFIG, RESUME_FIX, check_unchanged


def save_config(run_dir: Path, config: Config) -> None:
    storage.write_atomically(run_dir / CONFIG, loader.to_yaml(config).encode())


def check_policy_fits(checkpoint: Checkpoint, task: Task) -> None:
    """An environment's code can change under the same id."""
    keys = ("env.frame_stack", "agent.type")
    current, fix = settings.select(task.config, keys), "Change it back."
    check_unchanged(settings.select(checkpoint.config(), keys), current, checkpoint.path, fix)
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
    for of_config in (settings.of_saved_replay, settings.of_saved_weights):
        check_unchanged(of_config(resumed.config()), of_config(task.config), run_dir, RESUME_FIX)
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
    saved = settings.of_saved_weights(checkpoint.config())
    fix = "Use the same network, or remove learner.init_from."
    check_unchanged(saved, settings.of_saved_weights(config), path, fix)
    return checkpoint
