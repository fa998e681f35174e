"""Moves an algorithm's variables and the run's counters into and out of checkpoints."""

from pathlib import Path

import msgspec
import numpy as np

from sluice_client.errors import ConfigError
from sluice_core.envs.task import Task
from sluice_core.runs import checkpoints
from sluice_core.runs.checkpoints import Checkpoint

from ..networks import rescaling
from ..networks.layers import Variables
from ..progress.counters import Progress
from ..trainer import Diverged, Trainer


def all_variables(trainer: Trainer) -> Variables:
    """Returns every variable that a checkpoint holds, by its name there."""
    return trainer.weights | trainer.training_state


def save(
    run_dir: Path,
    task: Task,
    trainer: Trainer,
    progress: Progress,
    start_number: int,
    replay_steps: int,
) -> Path:
    """Writes a checkpoint, and returns its folder. Blocks until it is on the disk.

    `start_number` is how many learners ran on the folder before this one. `replay_steps` is what
    replay holds, by which a resume can tell that it has been lost.

    Raises:
        Diverged: A variable is not finite. Nothing is written.
    """
    arrays = {name: variable.numpy() for name, variable in all_variables(trainer).items()}
    for name, array in arrays.items():
        if not np.isfinite(array).all():
            raise Diverged(name)
    state = {
        **msgspec.to_builtins(progress),
        "start": start_number,
        "replay_steps": replay_steps,
        "rng": trainer.rng.bit_generator.state,
        "layout": msgspec.to_builtins(task.layout),
    }
    return checkpoints.save(run_dir, task.config, state, arrays, trainer.policy.serialize())


def resume(checkpoint: Checkpoint, trainer: Trainer) -> Progress:
    """Restores all variables and the random state, and returns the run's counters.

    Raises:
        ConfigError: The checkpoint is of other networks.
    """
    training_state = dict(trainer.training_state)
    training_state.pop("learning_rate", None)  # The current config sets it while training.
    _load(checkpoint, trainer.weights | training_state)
    trainer.rng.bit_generator.state = checkpoint.state["rng"]
    return msgspec.convert(checkpoint.state, Progress)


def start_from(checkpoint: Checkpoint, trainer: Trainer) -> None:
    """Loads only the weights, as for a new run or an export.

    Raises:
        ConfigError: The checkpoint is of other networks.
    """
    _load(checkpoint, trainer.weights)


def _load(checkpoint: Checkpoint, variables: Variables) -> None:
    """Sets the variables from the checkpoint. They must include all of a trainer's weights."""
    arrays = rescaling.identity_for(variables) | checkpoint.arrays()
    for name in rescaling.in_effect(arrays):
        if name not in variables:
            raise ConfigError(
                f"The networks of {checkpoint.path} saw values scaled by their bounds ({name}), "
                "and the environment's space no longer has those bounds. Give them back to it, or "
                "train a new run."
            )
    for name, variable in variables.items():
        saved_shape = arrays[name].shape if name in arrays else "nothing"
        if saved_shape != tuple(variable.shape):
            raise ConfigError(
                f"The networks do not suit {checkpoint.path}: {name} has shape "
                f"{tuple(variable.shape)} here, and {saved_shape} there. Use the same env.id, with "
                "the same spaces, and the same networks from any code of your own."
            )
        variable.assign(arrays[name])
