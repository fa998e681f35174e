"""PPO's two actor networks, one for discrete actions and one for continuous ones.

Each has `call`, which gives the distribution that the loss needs, and `act`, which samples it from
noise that is handed in, as a published policy must.
"""

import math
from typing import Any

import numpy as np
import tensorflow as tf
import tensorflow_probability as tfp
from tf_agents.specs import BoundedTensorSpec

from sluice_core.algorithms.ppo import PpoConfig
from sluice_core.policies.policy import GUMBEL_NOISE, NORMAL_NOISE

from ..networks.layers import Variables
from ..networks.perceptrons import Perceptron

_OUTPUT_GAIN = 0.01  # Small, so that the first policy hardly depends on the observation.


class CategoricalActor(Perceptron):
    """The policy for a `Discrete` action space.

    Attributes:
        action_spec: An action as the loss takes it, counted from 0.
        noise_spec: The noise that `act` takes.
    """

    def __init__(self, input_spec: tf.TensorSpec, space: Any, config: PpoConfig) -> None:
        super().__init__(input_spec, int(space.n), config, output_gain=_OUTPUT_GAIN)
        self.action_spec = BoundedTensorSpec((), tf.int64, 0, space.n - 1)
        self.noise_spec = tf.TensorSpec((None, space.n), tf.float32, GUMBEL_NOISE)
        self._first_action = int(space.start)

    def call(self, features: tf.Tensor, step_type: Any = (), network_state: Any = ()) -> Any:
        """Returns the distribution, and the unchanged state that TF-Agents expects with it."""
        logits = self.outputs(features)
        return tfp.distributions.Categorical(logits, dtype=tf.int64), network_state

    def act(self, features: tf.Tensor, noise: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """Returns the environment's actions by the Gumbel-max trick, and their log probability."""
        logits = self.outputs(features)
        choice = tf.argmax(logits + noise, axis=1)
        one_hot_choice = tf.cast(choice[:, None] == np.arange(logits.shape[1]), tf.float32)
        action = choice + self._first_action
        log_probability = tf.reduce_sum(tf.nn.log_softmax(logits) * one_hot_choice, axis=1)
        return action, log_probability

    def from_replay(self, actions: np.ndarray) -> np.ndarray:
        """Converts stored actions, which count from the space's `start`, to `action_spec`."""
        return actions - self._first_action


class GaussianActor(Perceptron):
    """The policy for a `Box` action space: a Gaussian whose deviation is the same in every state.

    Its actions are unbounded. Replay stores them so, and only the environment gets them clipped.

    Attributes:
        action_spec: An action as the loss takes it, as a flat vector.
        noise_spec: The noise that `act` takes.
    """

    def __init__(self, input_spec: tf.TensorSpec, space: Any, config: PpoConfig) -> None:
        size = math.prod(space.shape)
        super().__init__(input_spec, size, config, output_gain=_OUTPUT_GAIN)
        self.action_spec = BoundedTensorSpec((size,), tf.float32, tf.float32.min, tf.float32.max)
        self.noise_spec = tf.TensorSpec((None, size), tf.float32, NORMAL_NOISE)
        self._action_shape = tf.TensorShape(space.shape)
        self._log_std = tf.Variable(tf.fill((size,), config.initial_log_std))

    def call(self, features: tf.Tensor, step_type: Any = (), network_state: Any = ()) -> Any:
        """Returns the distribution, and the unchanged state that TF-Agents expects with it."""
        mean = self.outputs(features)
        std = tf.exp(self._log_std) + tf.zeros_like(mean)  # Broadcast over the batch.
        return tfp.distributions.MultivariateNormalDiag(mean, std), network_state

    def act(self, features: tf.Tensor, noise: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """Returns the actions that standard normal `noise` gives, and their log probabilities."""
        flat_action = self.outputs(features) + tf.exp(self._log_std) * noise
        log_densities = -0.5 * (noise * noise + math.log(2 * math.pi)) - self._log_std
        action = tf.reshape(flat_action, (-1, *self._action_shape))
        return action, tf.reduce_sum(log_densities, axis=1)

    def from_replay(self, actions: np.ndarray) -> np.ndarray:
        """Converts stored actions, which have the space's shape, to `action_spec`."""
        return actions.reshape(len(actions), -1)

    def named_variables(self, prefix: str) -> Variables:
        """Returns the perceptron's weights and `PREFIX/log_std`."""
        return super().named_variables(prefix) | {f"{prefix}/log_std": self._log_std}
