"""A policy as the SavedModel that TF-Agents' own `PolicySaver` writes."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from gymnasium.spaces import Discrete
from tf_agents.policies import PolicySaver, TFPolicy
from tf_agents.specs import BoundedTensorSpec
from tf_agents.trajectories import PolicyStep, StepType, time_step

from sluice_core.envs.task import Task
from sluice_core.policies.policy import NEXT_STATE, STATE, observation_input
from sluice_core.spaces import leaves as spaces


class _Policy(TFPolicy):
    def __init__(self, task: Task, act: Callable, state: list[Any], variables: list[Any]) -> None:
        leaves, space = task.observations, task.action_space
        observation = [
            tf.TensorSpec(leaf.stacked.shape, leaf.field.dtype, observation_input(index))
            for index, leaf in enumerate(leaves)
        ]
        is_discrete = isinstance(space, Discrete)
        bounds = (
            (space.start, space.start + space.n - 1) if is_discrete else (space.low, space.high)
        )
        super().__init__(
            time_step.time_step_spec(spaces.nest(leaves, observation)),
            BoundedTensorSpec(space.shape, space.dtype, *bounds, "action"),
            tf.TensorSpec(state[0].shape[1:], name=STATE) if state else (),
            clip=False,
        )
        self._call = lambda seen, state: act(*spaces.unnest(leaves, seen), *tf.nest.flatten(state))
        self._weights = variables

    def _variables(self) -> list[Any]:
        return list(self._weights)

    def _action(self, time_step: Any, policy_state: Any, seed: Any = None) -> PolicyStep:
        outputs = self._call(time_step.observation, policy_state)
        return PolicyStep(outputs["action"], outputs.get(NEXT_STATE, ()))


def save(
    folder: Path, task: Task, act: Callable, state: list[Any], variables: list[Any], steps: int
) -> None:
    metadata = {"env_step": tf.Variable(steps, dtype=tf.int64)}
    # Paths as the names of signatures' inputs would fail on keys that TensorFlow cannot spell.
    policy = _Policy(task, act, state, variables)
    PolicySaver(policy, use_nest_path_signatures=False, metadata=metadata).save(str(folder))


def load(folder: Path, task: Task) -> Callable[[list[np.ndarray]], dict[str, np.ndarray]]:
    """The saved policy, with the arguments and results of the ONNX file."""
    loaded, leaves = tf.saved_model.load(str(folder)), task.observations

    def run(inputs: list[np.ndarray]) -> dict[str, np.ndarray]:
        count, tensors = len(inputs[0]), list(map(tf.constant, inputs))
        now = time_step.TimeStep(
            tf.fill([count], StepType.MID), tf.zeros(count), tf.ones(count),
            spaces.nest(leaves, tensors[: len(leaves)]),
        )  # fmt: skip
        step = loaded.action(now, tensors[-1] if len(tensors) > len(leaves) else ())
        return {"action": step.action.numpy(), NEXT_STATE: np.asarray(step.state)}

    return run
