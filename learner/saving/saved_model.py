"""Writes and reads a policy as the SavedModel that TF-Agents' own `PolicySaver` makes.

A leaf is one of the arrays that an observation or an action consists of. The format allows only
strings as the keys of a dict, so any other key is given as its text.
"""

import contextlib
import errno
import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from gymnasium.spaces import Box
from tf_agents.policies import PolicySaver
from tf_agents.specs import BoundedTensorSpec
from tf_agents.trajectories import PolicyStep, StepType, time_step

from sluice_core.envs.task import Task
from sluice_core.policies.policy import NEXT_STATE, STATE, observation_input
from sluice_core.spaces import leaves
from sluice_core.spaces.actions import choice_sizes, first_options

from ..private_apis import FunctionPolicy
from .export_check import Act


def save(
    folder: Path,
    task: Task,
    act: Callable,
    state_specs: list[Any],
    variables: list[Any],
    env_steps: int,
) -> None:
    """Writes a policy that TF-Agents can load.

    Args:
        folder: Where to write it.
        task: Has the spaces of the observation and the action.
        act: Takes each leaf of the observation and then any recurrent state, as tensors.
        state_specs: The spec of the recurrent state, with its batch axis, if there is one.
        variables: The variables that `act` reads.
        env_steps: The steps for which the policy was trained, to record in its metadata.

    Raises:
        OSError: The folder cannot be written, as on a full disk.
    """
    metadata = {"env_step": tf.Variable(env_steps, dtype=tf.int64)}
    policy = _as_tf_policy(task, act, state_specs, variables)
    # Paths as the names of signatures' inputs would fail on keys that TensorFlow cannot spell.
    saver = PolicySaver(policy, use_nest_path_signatures=False, metadata=metadata)
    with _raising_os_errors():
        saver.save(str(folder))


def load(folder: Path, task: Task) -> Act:
    """Returns a saved policy as a function with the inputs and outputs of the ONNX file."""
    policy = tf.saved_model.load(str(folder))
    observation_leaves = leaves.with_text_keys(task.observations)
    action_leaves = leaves.with_text_keys(task.actions)

    def act(inputs: list[np.ndarray]) -> dict[str, np.ndarray]:
        batch_size = len(inputs[0])
        tensors = [tf.constant(array) for array in inputs]
        current = time_step.TimeStep(
            step_type=tf.fill([batch_size], StepType.MID),
            reward=tf.zeros(batch_size),
            discount=tf.ones(batch_size),
            observation=leaves.nest(observation_leaves, tensors[: len(observation_leaves)]),
        )
        policy_state = tensors[-1] if len(tensors) > len(observation_leaves) else ()
        step = policy.action(current, policy_state)
        actions = leaves.unnest(action_leaves, step.action)
        outputs = {NEXT_STATE: np.asarray(step.state)}
        for leaf, action in zip(action_leaves, actions, strict=True):
            outputs[leaf.field.name] = action.numpy()
        return outputs

    return act


@contextlib.contextmanager
def _raising_os_errors() -> Iterator[None]:
    """Restores the `OSError` of a failed write, of which TensorFlow's errors keep only the text."""
    try:
        yield
    except Exception as error:
        for code in errno.errorcode:
            reason = os.strerror(code)
            if f"; {reason}" in str(error):
                raise OSError(code, reason) from error
        raise


def _as_tf_policy(
    task: Task, act: Callable, state_specs: list[Any], variables: list[Any]
) -> FunctionPolicy:
    observation_leaves = leaves.with_text_keys(task.observations)
    action_leaves = leaves.with_text_keys(task.actions)
    observation_specs = [
        tf.TensorSpec(leaf.stacked.shape, leaf.field.dtype, observation_input(index))
        for index, leaf in enumerate(observation_leaves)
    ]
    action_specs = [
        _action_spec(leaf.space, name=f"action_{index}" if leaf.keys else "action")
        for index, leaf in enumerate(action_leaves)
    ]

    def step(observation: Any, policy_state: Any) -> PolicyStep:
        outputs = act(
            *leaves.unnest(observation_leaves, observation), *tf.nest.flatten(policy_state)
        )
        actions = [outputs[leaf.field.name] for leaf in action_leaves]
        return PolicyStep(leaves.nest(action_leaves, actions), outputs.get(NEXT_STATE, ()))

    return FunctionPolicy(
        time_step_spec=time_step.time_step_spec(leaves.nest(observation_leaves, observation_specs)),
        action_spec=leaves.nest(action_leaves, action_specs),
        state_spec=tf.TensorSpec(state_specs[0].shape[1:], name=STATE) if state_specs else (),
        act=step,
        variables=variables,
    )


def _action_spec(space: Any, name: str) -> BoundedTensorSpec:
    if isinstance(space, Box):
        low = space.low
        high = space.high
    else:
        low = first_options(space).reshape(space.shape)
        high = low + choice_sizes(space).reshape(space.shape) - 1
    return BoundedTensorSpec(space.shape, space.dtype, low, high, name)
