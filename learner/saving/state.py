"""An algorithm's variables and counters, into and out of checkpoints."""

import contextlib
from pathlib import Path

import msgspec
import numpy as np

from sluice_client.errors import ConfigError, DataError
from sluice_core.envs.task import Task
from sluice_core.runs import checkpoints, run_folder, storage
from sluice_core.runs.checkpoints import Checkpoint

from ..networks.layers import Variables
from ..progress.counters import Progress
from ..trainer import Diverged, Trainer


def check_finite(algorithm: Trainer, metrics: dict[str, float]) -> None:
    """XLA drops TensorFlow's own checks, so this one runs outside the compiled call."""
    for name, value in metrics.items():
        if not np.isfinite(value):
            raise Diverged(name)
    for name, variable in algorithm.weights.items():
        if not np.isfinite(variable.numpy()).all():
            raise Diverged(name)


def save(
    run_dir: Path,
    task: Task,
    algorithm: Trainer,
    progress: Progress,
    start: int,
    replay_steps: int,
) -> Path:
    variables = algorithm.weights | algorithm.training_state
    arrays = {name: variable.numpy() for name, variable in variables.items()}
    for name, array in arrays.items():
        if not np.isfinite(array).all():
            raise Diverged(name)
    state = {
        **msgspec.to_builtins(progress),
        "start": start,
        "replay_steps": replay_steps,
        "rng": algorithm.rng.bit_generator.state,
        "layout": msgspec.to_builtins(task.layout),
    }
    return checkpoints.save(run_dir, task.config, state, arrays, algorithm.policy.serialize())


def resume(checkpoint: Checkpoint, algorithm: Trainer) -> Progress:
    # The rate is set before each round, by the config as it is now.
    saved = {k: v for k, v in algorithm.training_state.items() if k != "learning_rate"}
    _load(checkpoint, algorithm.weights | saved)
    algorithm.rng.bit_generator.state = checkpoint.state["rng"]
    return msgspec.convert(checkpoint.state, Progress)


def start_from(checkpoint: Checkpoint, algorithm: Trainer) -> None:
    _load(checkpoint, algorithm.weights)


def count_start(run_dir: Path, checkpoint: Checkpoint | None) -> int:
    """A number that no earlier learner on this folder had, even one that saved nothing."""
    start = 0 if checkpoint is None else checkpoint.state["start"] + 1
    path = run_dir / run_folder.STARTS
    with contextlib.suppress(DataError):  # The checkpoint's number is nearly as good.
        start = max(start, storage.read_record(path, run_folder.STARTS_VERSION)["starts"])
    storage.write_record(path, run_folder.STARTS_VERSION, {"starts": start + 1})
    return start


def _load(checkpoint: Checkpoint, variables: Variables) -> None:
    arrays = checkpoint.arrays()
    for name, variable in variables.items():
        saved = arrays[name].shape if name in arrays else "nothing"
        if saved != tuple(variable.shape):
            raise ConfigError(
                f"The networks do not suit {checkpoint.path}: {name} has shape "
                f"{tuple(variable.shape)} here, and {saved} there. Use the same env.id, with the "
                "same spaces, and the same agent.kwargs."
            )
        variable.assign(arrays[name])
