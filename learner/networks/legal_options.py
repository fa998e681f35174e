"""Reads the action mask out of an observation, inside a network.

An action is made of choices: a `Discrete` is one, and so is each entry of a `MultiDiscrete` or a
`MultiBinary`. A mask has an entry for each option of each choice, in order.
"""

import math
from collections.abc import Sequence

import tensorflow as tf

from sluice_core.envs.action_masks import holds_mask
from sluice_core.envs.task import Task


def legal_options(task: Task, observation: Sequence[tf.Tensor]) -> tf.Tensor | None:
    """Returns [batch, options] with 1.0 for each legal option, or None if the task has no mask.

    `observation` has a batch of each of the observation's arrays.
    """
    key = task.env.action_mask
    if key is None:
        return None
    parts = []
    for leaf, values in zip(task.observations, observation, strict=True):
        if holds_mask(leaf, key):
            stack_shape = (-1, leaf.frames, math.prod(leaf.field.shape))
            frames = tf.reshape(tf.cast(values, tf.float32), stack_shape)
            parts.append(frames[:, -1])  # Only the newest of a stack applies.
    return tf.cast(tf.not_equal(tf.concat(parts, axis=1), 0), tf.float32)
