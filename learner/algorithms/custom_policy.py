"""The policy of a user's own TF-Agents agent, in the form that the learner publishes or exports."""

import math
from typing import Any

import tensorflow as tf
from tf_agents.agents import TFAgent
from tf_agents.trajectories import StepType, TimeStep

from sluice_core.envs.task import Task
from sluice_core.policies import user_agent
from sluice_core.policies.policy import NEXT_STATE, STATE
from sluice_core.spaces import leaves

from ..networks import features


class CustomPolicy:
    """The `TrainedPolicy` of a user's agent.

    Actors make the same agent themselves, so they are sent only its variables. An export gets
    `act`, in which the policy's nest of recurrent state, if it has one, is a single vector.

    Attributes:
        inputs: The spec of each argument of `act`.
    """

    def __init__(self, custom_agent: TFAgent, task: Task) -> None:
        self._custom_agent = custom_agent
        self._task = task
        self._state_specs = tf.nest.flatten(custom_agent.policy.policy_state_spec)
        self._state_sizes = [math.prod(spec.shape) for spec in self._state_specs]
        self.inputs = features.signature(task.observations)
        if self._state_specs:
            self.inputs.append(tf.TensorSpec((None, sum(self._state_sizes)), tf.float32, STATE))

    def serialize(self) -> bytes:
        """Returns the current values of the variables that the agent's policies read."""
        return user_agent.serialize(self._custom_agent)

    def act(self, *inputs: tf.Tensor) -> dict[str, tf.Tensor]:
        """Runs the agent's `policy`, the one for evaluation, as if in the middle of an episode."""
        observation_leaves = self._task.observations
        batch_size = tf.shape(inputs[0])[0]
        time_step = TimeStep(
            step_type=tf.fill([batch_size], StepType.MID),
            reward=tf.zeros(batch_size),
            discount=tf.ones(batch_size),
            observation=leaves.nest(observation_leaves, inputs[: len(observation_leaves)]),
        )
        state_parts = self._split_state(inputs[-1]) if self._state_specs else []
        state = tf.nest.pack_sequence_as(self._custom_agent.policy.policy_state_spec, state_parts)
        step = self._custom_agent.policy.action(time_step, state)
        outputs = {"action": step.action + user_agent.first_action(self._task.action_space)}
        if self._state_specs:
            outputs[NEXT_STATE] = self._join_state(step.state)
        return outputs

    def _split_state(self, vectors: tf.Tensor) -> list[tf.Tensor]:
        flat_parts = tf.split(vectors, self._state_sizes, axis=1)
        return [
            tf.cast(tf.reshape(part, (-1, *spec.shape)), spec.dtype)
            for part, spec in zip(flat_parts, self._state_specs, strict=True)
        ]

    def _join_state(self, state: Any) -> tf.Tensor:
        flat_parts = [
            tf.cast(tf.reshape(part, (-1, size)), tf.float32)
            for part, size in zip(tf.nest.flatten(state), self._state_sizes, strict=True)
        ]
        return tf.concat(flat_parts, axis=1)
