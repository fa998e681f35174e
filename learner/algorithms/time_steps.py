"""Wraps a batch in the `TimeStep` that TF-Agents' losses take."""

from typing import Any

import tensorflow as tf
from tf_agents.trajectories import TimeStep


def mid_episode(observation: Any, reward: tf.Tensor, discount: tf.Tensor) -> TimeStep:
    """Returns time steps that are all marked as neither first nor last in their episodes.

    TF-Agents' losses mask out an episode's last time step. Sluice's batches have none to mask,
    because their discounts and advantages already account for the ends of episodes.
    """
    step_type = tf.ones_like(reward, tf.int32)  # `StepType.MID` is 1.
    return TimeStep(step_type, reward, discount, observation)
