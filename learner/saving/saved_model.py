"""A policy as the SavedModel that TF-Agents' own `PolicySaver` writes."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from gymnasium.spaces import Discrete
from tf_agents.policies import PolicySaver
from tf_agents.specs import BoundedTensorSpec
from tf_agents.trajectories import PolicyStep, StepType, time_step

from sluice_core.envs.task import Task
from sluice_core.policies.policy import NEXT_STATE, STATE, observation_input
from sluice_core.spaces import leaves as spaces

from ..private_apis import FunctionPolicy


def _as_tf_policy(
    task: Task, act: Callable, state: list[Any], variables: list[Any]
) -> FunctionPolicy:
    leaves = task.observations
    space = task.action_space
    observation_specs = [
        tf.TensorSpec(leaf.stacked.shape, leaf.field.dtype, observation_input(index))
        for index, leaf in enumerate(leaves)
    ]
    is_discrete = isinstance(space, Discrete)
    bounds = (space.start, space.start + space.n - 1) if is_discrete else (space.low, space.high)

    def step(observation: Any, policy_state: Any) -> PolicyStep:
        outputs = act(*spaces.unnest(leaves, observation), *tf.nest.flatten(policy_state))
        return PolicyStep(outputs["action"], outputs.get(NEXT_STATE, ()))

    return FunctionPolicy(
        time_step_spec=time_step.time_step_spec(spaces.nest(leaves, observation_specs)),
        action_spec=BoundedTensorSpec(space.shape, space.dtype, *bounds, "action"),
        state_spec=tf.TensorSpec(state[0].shape[1:], name=STATE) if state else (),
        act=step,
        variables=variables,
    )


def save(
    folder: Path, task: Task, act: Callable, state: list[Any], variables: list[Any], steps: int
) -> None:
    metadata = {"env_step": tf.Variable(steps, dtype=tf.int64)}
    # Paths as the names of signatures' inputs would fail on keys that TensorFlow cannot spell.
    policy = _as_tf_policy(task, act, state, variables)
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
