"""How PPO's epochs go through a rollout: which steps make up each update's minibatch.

A rollout is the steps of one version of the policy, and a round is all the updates made on it.
"""

import math
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from sluice_core.algorithms.ppo import PpoConfig

from ..updates.updater import Batch

INDICES = "minibatches"  # The name of `Minibatches.indices` among a round's data.

_EPSILON = 1e-8


class Minibatches(NamedTuple):
    """The order in which a rollout's steps are trained on.

    Attributes:
        indices: The steps of each update: [updates, batch_size] or, for a recurrent policy,
            [updates, sequences, recurrent_steps]. Its shape is always that for a full rollout, so
            that the round is compiled only once.
        updates: How many of those updates to make, which is fewer for a short rollout.
    """

    indices: np.ndarray
    updates: int


def shuffle(step_count: int, config: PpoConfig, rng: np.random.Generator) -> Minibatches:
    """Shuffles a rollout anew for each epoch. A recurrent policy's sequences stay whole."""
    sequence_length = config.steps_per_example
    sequence_count = math.ceil(step_count / sequence_length)
    # A last sequence that would be short is filled from the rollout's start.
    steps = np.arange(sequence_count * sequence_length, dtype=np.int32) % step_count
    sequences = steps.reshape(sequence_count, sequence_length)
    order = np.concatenate([rng.permutation(sequences) for _ in range(config.epochs)])

    batch_shape: tuple[int, ...] = (config.batch_size,)
    if config.recurrent_size is not None:
        batch_shape = (config.batch_size // sequence_length, sequence_length)
    full_rollout_updates = config.epochs * config.rollout_steps // config.batch_size
    indices = np.resize(order, (full_rollout_updates, *batch_shape))  # It repeats if need be.
    updates = max(order.size // config.batch_size, 1)
    return Minibatches(indices, min(updates, full_rollout_updates))


def select(data: Batch, update_index: tf.Tensor) -> Batch:
    """Gathers one update's minibatch out of a rollout's columns, and normalizes its advantages.

    This runs before the minibatch is split over devices, so their number does not change the mean
    and variance.
    """
    steps = data[INDICES][update_index]
    batch = {name: tf.gather(column, steps) for name, column in data.items() if name != INDICES}
    mean, variance = tf.nn.moments(tf.reshape(batch["advantage"], (-1,)), axes=[0])
    batch["advantage"] = (batch["advantage"] - mean) / (tf.sqrt(variance) + _EPSILON)
    return batch
