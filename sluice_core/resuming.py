"""Decides which checkpoint a run starts from, and refuses a config that does not suit it."""

import os
from pathlib import Path
from typing import NamedTuple

import msgspec

from sluice_client.errors import ConfigError
from sluice_client.wire.layout import Layout
from sluice_core.config import settings
from sluice_core.config.schema import Config
from sluice_core.envs.task import Task
from sluice_core.runs import checkpoints
from sluice_core.runs.checkpoints import Checkpoint
from sluice_core.runs.run_folder import RESUME_FIX, check_unchanged


class StartingPoints(NamedTuple):
    """The checkpoint from which a run starts. At most one of the two is set.

    Attributes:
        resumed: The run's own newest checkpoint, from which it carries on.
        initial: The checkpoint of `learner.init_from`, whose weights a new run starts with.
    """

    resumed: Checkpoint | None
    initial: Checkpoint | None


def check_policy_fits(checkpoint: Checkpoint, task: Task) -> None:
    """Raises `ConfigError` unless the checkpoint's policy can act in the task's environment.

    It compares the rows' layouts too, because an environment's code can change under the same id.
    """
    keys = ("env.frame_stack", "agent.type")
    saved = settings.select(checkpoint.config(), keys)
    current = settings.select(task.config, keys)
    check_unchanged(saved, current, checkpoint.path, "Change it back.")
    saved_layout = msgspec.convert(checkpoint.state["layout"], Layout)
    difference = task.layout.difference(saved_layout, f"in {checkpoint.path}")
    if difference is not None:
        raise ConfigError(f"env.id: the environment does not suit the saved policy: {difference}.")


def starting_points(run_dir: Path, task: Task, *, quiet: bool = False) -> StartingPoints:
    """Finds the checkpoint to resume or, if there is none, the one whose weights to start from.

    It changes no file. With `quiet`, it does not warn of the run's damaged checkpoints.

    Raises:
        ConfigError: The task's config does not suit the checkpoint.
        DataError: Every checkpoint is damaged.
    """
    resumed = checkpoints.latest(run_dir, quiet=quiet)
    if resumed is None:
        return StartingPoints(resumed=None, initial=initial_checkpoint(task.config))
    saved_config = resumed.config()
    for settings_of in (settings.of_saved_replay, settings.of_saved_weights):
        check_unchanged(settings_of(saved_config), settings_of(task.config), run_dir, RESUME_FIX)
    check_policy_fits(resumed, task)
    return StartingPoints(resumed=resumed, initial=None)


def initial_checkpoint(config: Config) -> Checkpoint | None:
    """Returns the checkpoint that `learner.init_from` names, or None if that key is not set.

    The key may name one checkpoint, or a run folder for its newest. Raises `ConfigError` if there
    is no checkpoint there, or if its networks differ from the config's.
    """
    if config.learner.init_from is None:
        return None
    path = Path(os.path.expanduser(config.learner.init_from))
    is_checkpoint = (path / checkpoints.ARRAYS).exists()
    checkpoint = checkpoints.verify(path) if is_checkpoint else checkpoints.latest(path)
    if checkpoint is None:
        raise ConfigError(f"learner.init_from: {path} holds no checkpoint. Give a run folder.")
    saved = settings.of_saved_weights(checkpoint.config())
    fix = "Use the same network, or remove learner.init_from."
    check_unchanged(saved, settings.of_saved_weights(config), path, fix)
    return checkpoint
