"""Builds a preset's trainer as a learner would, but without a server or actors."""

from typing import Any

from learner import command
from learner.tensorflow_import import importing_tensorflow
from sluice_core.envs.task import Task


def build(task: Task) -> Any:
    """Returns the task's `Trainer`, with the threads that a learner gives TensorFlow.

    Call it before anything else has imported TensorFlow.
    """
    command.share_cores(task)
    with importing_tensorflow():
        from learner.algorithms import registry
    return registry.build(task)
