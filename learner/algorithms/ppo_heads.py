"""The two kinds of head that PPO's actor has: one for discrete choices, and one for a `Box`.

A head serves one leaf, which is one array of the action. It turns its share of the actor's outputs
into the distribution that the loss needs, or into an action, given noise as a published policy is.
"""

import logging
import math
from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np
import tensorflow as tf
import tensorflow_probability as tfp
from gymnasium import spaces
from tf_agents.specs import BoundedTensorSpec

from sluice_core.algorithms.ppo import PpoConfig
from sluice_core.policies.policy import GUMBEL_NOISE, NORMAL_NOISE
from sluice_core.spaces.actions import choice_sizes, first_options
from sluice_core.spaces.leaves import Leaf

from ..networks import rescaling
from ..networks.layers import Variables

_log = logging.getLogger("sluice")

FORBIDDEN_LOGIT = -1e9  # With minus infinity, the entropy's gradient would be NaN.
_WIDE_RANGE = 200  # Bounds this far apart are often a stand-in for none.


class Head(Protocol):
    """The part of PPO's policy that decides one leaf of the action.

    Attributes:
        size: How many of the actor's outputs it takes. It takes as many numbers of noise.
        noise_name: The policy's input with the kind of noise that it needs.
        action_spec: The leaf as the loss takes it.
        trained: Its own weights, by their names in checkpoints.
        constants: Its variables that no gradient changes.
    """

    size: int
    noise_name: str
    action_spec: BoundedTensorSpec
    trained: Variables
    constants: Variables

    def distribution(self, outputs: tf.Tensor) -> Any:
        """Returns the distribution that outputs of shape [batch, size] describe."""

    def act(self, outputs: tf.Tensor, noise: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """Returns a batch of the leaf as replay stores it, and the log probability of each."""

    def from_replay(self, actions: np.ndarray) -> np.ndarray:
        """Converts a batch of the leaf from the form that replay stores to `action_spec`."""


def make_head(leaf: Leaf, config: PpoConfig) -> Head:
    """Returns the head that suits the leaf's space."""
    if isinstance(leaf.space, spaces.Box):
        return GaussianHead(leaf, config)
    return CategoricalHead(leaf)


def point_out_wide_bounds(leaves: Sequence[Leaf], config: PpoConfig) -> None:
    """Warns of each `Box` that a new policy would explore over a very wide range."""
    for leaf in leaves:
        if not config.scale_actions or not isinstance(leaf.space, spaces.Box):
            continue
        is_bounded = rescaling.are_bounded(leaf.space.low, leaf.space.high)
        ranges = leaf.space.high[is_bounded].astype(np.float64) - leaf.space.low[is_bounded]
        if ranges.max(initial=0) >= _WIDE_RANGE:
            _log.warning(
                "%s has bounds %g apart, and PPO will explore all of that. If good actions lie in "
                "a small part of it, give the space tighter bounds, or start afresh with "
                "agent.scale_actions=false.",
                leaf.field.name,
                ranges.max(),
            )


class CategoricalHead:
    """The `Head` of a `Discrete`, a `MultiDiscrete` or a `MultiBinary`.

    Each entry of the leaf is a choice, which is independent of the others and has one logit for
    each of its options. The loss counts the options from 0.
    """

    noise_name = GUMBEL_NOISE

    def __init__(self, leaf: Leaf) -> None:
        sizes = choice_sizes(leaf.space)
        self.size = int(sizes.sum())
        self.trained: Variables = {}
        self.constants: Variables = {}
        self._shape = leaf.field.shape
        self._first_options = first_options(leaf.space).reshape(self._shape)
        self._options = np.arange(sizes.max())
        self.action_spec = BoundedTensorSpec(self._shape, tf.int64, 0, self._options[-1])
        # For each choice, the outputs of its options. One with fewer options than another has
        # an output beyond the last in their place.
        starts = sizes.cumsum() - sizes
        is_option = self._options < sizes[:, None]
        self._outputs_by_choice = np.where(is_option, starts[:, None] + self._options, self.size)

    def distribution(self, outputs: tf.Tensor) -> Any:
        """Returns the product of a categorical distribution for each choice."""
        logits = self._by_choice(outputs, filler=FORBIDDEN_LOGIT)
        shaped = tf.reshape(logits, (-1, *self._shape, len(self._options)))
        choices = tfp.distributions.Categorical(shaped, dtype=tf.int64)
        return tfp.distributions.Independent(choices, reinterpreted_batch_ndims=len(self._shape))

    def act(self, outputs: tf.Tensor, noise: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """Makes each choice by the Gumbel-max trick."""
        logits = self._by_choice(outputs, filler=FORBIDDEN_LOGIT)
        chosen = tf.argmax(logits + self._by_choice(noise, filler=0.0), axis=2)
        is_chosen = tf.cast(chosen[:, :, None] == self._options, tf.float32)
        log_probability = tf.reduce_sum(tf.nn.log_softmax(logits) * is_chosen, axis=(1, 2))
        return tf.reshape(chosen, (-1, *self._shape)) + self._first_options, log_probability

    def from_replay(self, actions: np.ndarray) -> np.ndarray:
        """Counts each choice from 0."""
        return actions.astype(np.int64) - self._first_options

    def _by_choice(self, values: tf.Tensor, filler: float) -> tf.Tensor:
        """Turns [batch, size] into [batch, choices, the most options of any]."""
        if self._outputs_by_choice.size == self.size:
            return tf.reshape(values, (-1, *self._outputs_by_choice.shape))
        padded = tf.pad(values, [(0, 0), (0, 1)], constant_values=filler)
        return tf.gather(padded, self._outputs_by_choice, axis=1)


class GaussianHead:
    """The `Head` of a `Box`: a Gaussian whose deviation is the same in every state.

    It works on a flat vector and, with `agent.scale_actions`, in units in which the bounds are -1
    and 1. Its actions are unbounded. Replay stores them so, in the space's own units, and the
    environment gets them clipped.
    """

    noise_name = NORMAL_NOISE

    def __init__(self, leaf: Leaf, config: PpoConfig) -> None:
        self.size = math.prod(leaf.field.shape)
        self.action_spec = BoundedTensorSpec(
            (self.size,), tf.float32, tf.float32.min, tf.float32.max
        )
        self._shape = leaf.field.shape
        self._log_std = tf.Variable(tf.fill((self.size,), config.initial_log_std))
        self._rescaling = rescaling.between(leaf.space.low.ravel(), leaf.space.high.ravel())
        if not config.scale_actions:
            self._rescaling.switch_off()
        path_in_action = leaf.field.name.removeprefix("action")
        self.trained = {f"actor/log_std{path_in_action}": self._log_std}
        self.constants = self._rescaling.named_variables(leaf.field.name)

    def distribution(self, outputs: tf.Tensor) -> Any:
        """Returns the Gaussian whose means are the outputs."""
        std = tf.exp(self._log_std) + tf.zeros_like(outputs)  # Broadcast over the batch.
        return tfp.distributions.MultivariateNormalDiag(outputs, std)

    def act(self, outputs: tf.Tensor, noise: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """Returns the actions that standard normal `noise` gives."""
        flat_action = self._rescaling.undo(outputs + tf.exp(self._log_std) * noise)
        log_densities = -0.5 * (noise * noise + math.log(2 * math.pi)) - self._log_std
        return tf.reshape(flat_action, (-1, *self._shape)), tf.reduce_sum(log_densities, axis=1)

    def from_replay(self, actions: np.ndarray) -> np.ndarray:
        """Flattens and rescales the actions."""
        return np.asarray(self._rescaling.apply(actions.reshape(len(actions), -1)))
