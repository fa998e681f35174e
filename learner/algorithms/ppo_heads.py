"""PPO's actor, for discrete and for continuous actions."""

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


class Categorical(Perceptron):
    def __init__(self, features: tf.TensorSpec, space: Any, config: PpoConfig) -> None:
        super().__init__(features, int(space.n), config, output_gain=0.01)
        self.action_spec = BoundedTensorSpec((), tf.int64, 0, space.n - 1)
        self.noise_spec = tf.TensorSpec((None, space.n), tf.float32, GUMBEL_NOISE)
        self._first = int(space.start)

    def call(self, features: tf.Tensor, step_type: Any = (), network_state: Any = ()) -> Any:
        return tfp.distributions.Categorical(self.outputs(features), dtype=tf.int64), network_state

    def act(self, features: tf.Tensor, noise: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        logits = self.outputs(features)
        choice = tf.argmax(logits + noise, axis=1)
        chosen = tf.cast(choice[:, None] == np.arange(logits.shape[1]), tf.float32)
        return choice + self._first, tf.reduce_sum(tf.nn.log_softmax(logits) * chosen, axis=1)

    def from_replay(self, actions: np.ndarray) -> np.ndarray:
        return actions - self._first


class Gaussian(Perceptron):
    def __init__(self, features: tf.TensorSpec, space: Any, config: PpoConfig) -> None:
        size = math.prod(space.shape)
        super().__init__(features, size, config, output_gain=0.01)
        self.action_spec = BoundedTensorSpec((size,), tf.float32, tf.float32.min, tf.float32.max)
        self.noise_spec = tf.TensorSpec((None, size), tf.float32, NORMAL_NOISE)
        self._action_shape = tf.TensorShape(space.shape)
        self._log_std = tf.Variable(tf.fill((size,), config.initial_log_std))

    def call(self, features: tf.Tensor, step_type: Any = (), network_state: Any = ()) -> Any:
        mean = self.outputs(features)
        scale = tf.exp(self._log_std) + tf.zeros_like(mean)
        return tfp.distributions.MultivariateNormalDiag(mean, scale), network_state

    def act(self, features: tf.Tensor, noise: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        action = self.outputs(features) + tf.exp(self._log_std) * noise
        densities = -0.5 * (noise * noise + math.log(2 * math.pi)) - self._log_std
        return tf.reshape(action, (-1, *self._action_shape)), tf.reduce_sum(densities, axis=1)

    def from_replay(self, actions: np.ndarray) -> np.ndarray:
        return actions.reshape(len(actions), -1)

    def named_variables(self, prefix: str) -> Variables:
        return {**super().named_variables(prefix), f"{prefix}/log_std": self._log_std}
