"""Proximal policy optimization, on `PPOClipAgent`'s loss."""

import math
from collections.abc import Generator
from typing import Any

import numpy as np
import tensorflow as tf
import tensorflow_probability as tfp
from gymnasium import spaces
from tf_agents.agents.ppo.ppo_clip_agent import PPOClipAgent
from tf_agents.specs import BoundedTensorSpec
from tf_agents.trajectories import time_step

from sluice_core.blocks import KIND, SOURCE
from sluice_core.config import PpoConfig
from sluice_core.environments import LOG_PROBABILITY, Task
from sluice_core.layout import Kind
from sluice_core.policy import GUMBEL_NOISE, NORMAL_NOISE

from . import networks, rollouts, targets
from .algorithm import Progress
from .coordinator import Coordinator
from .features import Features
from .networks import Perceptron, ValueNetwork, Variables
from .normalizers import RewardScaler
from .onnx_policy import OnnxPolicy

_LOSSES = ("policy_loss", "value_loss", "clip_fraction")


class _Categorical(Perceptron):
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


class _Gaussian(Perceptron):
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


class Ppo:
    def __init__(self, task: Task, config: PpoConfig) -> None:
        self.rng = np.random.default_rng(task.config.seed)
        self._config, self._run = config, task.config
        self._features = Features(task.observations, normalize=config.normalize_observations)
        self._rewards = RewardScaler(config.gamma)
        spec = tf.TensorSpec((self._features.size,))
        head = _Categorical if isinstance(task.action_space, spaces.Discrete) else _Gaussian
        self._actor = head(spec, task.action_space, config)
        self._critic = ValueNetwork(spec, 1, config, output_gain=1.0)
        self._learning_rate = tf.Variable(config.learning_rate, trainable=False)
        self._optimizer = networks.adam(self._learning_rate, epsilon=1e-5)
        self._agent = PPOClipAgent(
            time_step.time_step_spec(spec),
            self._actor.action_spec,
            tf.keras.optimizers.Adam(),  # Unused: only the agent's loss is, not its own epochs.
            actor_net=self._actor,
            value_net=self._critic,
            importance_ratio_clipping=config.clip_ratio,
            entropy_regularization=config.entropy_coefficient,
            value_pred_loss_coef=config.value_coefficient,
            normalize_observations=False,
            normalize_rewards=False,
        )
        trained = self._actor.named_variables("actor") | self._critic.named_variables("critic")
        self._trained = list(trained.values())
        scaler = {f"reward_scaler/{k}": v for k, v in self._rewards.moments.variables.items()}
        self.weights = trained | self._features.variables | scaler
        self.training_state = networks.optimizer_variables("optimizer", self._optimizer, trained)
        self.policy = OnnxPolicy(self._act, [*self._features.signature, self._actor.noise_spec])
        compiled = task.config.learner.compile
        if compiled is None:
            compiled = networks.worth_compiling(config.batch_size, self._trained)
        self._fit = tf.function(self._fit_minibatches, jit_compile=compiled, autograph=False)
        self._evaluate = tf.function(self._evaluate_rollout, autograph=False)

    def train(
        self, coordinator: Coordinator, progress: Progress
    ) -> Generator[dict[str, float], None, None]:
        config, max_steps = self._config, self._run.learner.max_steps
        while progress.env_steps < max_steps:
            coordinator.set_policy(self.policy.serialize())
            wanted = min(config.rollout_steps, max_steps - progress.env_steps)
            rollout = rollouts.collect(coordinator, wanted, progress.policy_version)
            remaining = 1 - progress.env_steps / max_steps if config.anneal_learning_rate else 1
            self._learning_rate.assign(config.learning_rate * remaining)
            metrics, updates = self.learn(rollout)
            # Only now, so that the rollout was trained on as the actors saw it.
            if self._run.feeds_normalization_table:
                self._update_normalizers(coordinator)
            progress.env_steps += wanted
            progress.updates += updates
            progress.policy_version += 1
            progress.dropped_steps += rollout.dropped
            yield metrics

    def learn(self, rollout: rollouts.Rollout) -> tuple[dict[str, float], int]:
        """Trains on one rollout. Returns its metrics and the number of updates."""
        config, rows, count = self._config, rollout.rows, len(rollout.steps)
        at = np.resize(rollout.steps, config.rollout_steps)  # One shape, so one compilation.
        actions = self._actor.from_replay(rows["action"][at])
        features, *evaluated = self._evaluate(
            self._features.select(rows, at - 1), self._features.select(rows, at), actions
        )
        values, next_values, log_probabilities, entropy = (t.numpy()[:count] for t in evaluated)
        acted, rewards = rows[LOG_PROBABILITY.name][at], rows["reward"][rollout.steps]
        advantages = targets.advantages(
            rewards=self._rewards.scale(rewards) if config.normalize_rewards else rewards,
            values=values,
            next_values=next_values,
            terminated=rows["terminated"][rollout.steps],
            continues=rollout.continues,
            gamma=config.gamma,
            gae_lambda=config.gae_lambda,
        )
        order = np.concatenate([self.rng.permutation(count) for _ in range(config.epochs)])
        updates = max(len(order) // config.batch_size, 1)
        most_updates = config.epochs * config.rollout_steps // config.batch_size
        minibatches = np.resize(order.astype(np.int32), (most_updates, config.batch_size))
        padded = (np.resize(array, len(at)) for array in (advantages + values, advantages))
        with tf.summary.record_if(False):  # The loss writes summaries, which XLA cannot compile.
            losses = self._fit(
                (features, actions, acted, *padded), minibatches, tf.constant(updates, tf.float32)
            )
        return dict(zip(_LOSSES, losses.numpy().tolist(), strict=True)) | {
            "entropy": float(entropy.mean()),
            "learning_rate": float(self._learning_rate.numpy()),
            "first_ratio_error": float(np.abs(np.expm1(log_probabilities - acted[:count])).max()),
        }, updates

    def _act(self, *inputs: tf.Tensor) -> dict[str, tf.Tensor]:
        action, log_probability = self._actor.act(self._features(inputs[:-1]), inputs[-1])
        return {"action": action, LOG_PROBABILITY.name: log_probability}

    def _evaluate_rollout(self, before: Any, after: Any, actions: tf.Tensor) -> tuple:
        features = self._features(before)
        distribution = self._actor(features)[0]
        values, next_values = self._critic(features)[0], self._critic(self._features(after))[0]
        return features, values, next_values, distribution.log_prob(actions), distribution.entropy()

    def _fit_minibatches(
        self, data: tuple, minibatches: tf.Tensor, updates: tf.Tensor
    ) -> tf.Tensor:
        def update(index: tf.Tensor) -> tf.Tensor:
            return self._update(*(tf.gather(column, minibatches[index]) for column in data))

        return networks.mean_of_updates(update, updates, len(_LOSSES))

    def _update(
        self,
        features: tf.Tensor,
        actions: tf.Tensor,
        acted: tf.Tensor,
        returns: tf.Tensor,
        advantages: tf.Tensor,
    ) -> tf.Tensor:
        mean, variance = tf.nn.moments(advantages, axes=[0])
        ones = tf.ones_like(returns)
        steps = time_step.TimeStep(tf.cast(ones, tf.int32), ones, ones, features)
        with tf.GradientTape() as tape:
            loss = self._agent.get_loss(
                steps, actions, acted, returns, (advantages - mean) / (tf.sqrt(variance) + 1e-8),
                action_distribution_parameters=None, weights=ones,
                train_step=self._agent.train_step_counter, debug_summaries=False, training=True,
            )  # fmt: skip
        gradients = tape.gradient(loss.loss, self._trained)
        gradients, _ = tf.clip_by_global_norm(gradients, self._config.max_gradient_norm)
        self._optimizer.apply_gradients(zip(gradients, self._trained, strict=True))
        parts = loss.extra
        return tf.stack(
            [parts.policy_gradient_loss, parts.value_estimation_loss, parts.clip_fraction]
        )

    def _update_normalizers(self, coordinator: Coordinator) -> None:
        if (found := rollouts.read_normalization_table(coordinator)) is not None:
            rows, at = found
            self._features.update(rows, at)
            is_step = rows[KIND][at] == Kind.STEP.value
            self._rewards.update(rows[SOURCE][at], rows["reward"][at], is_step)
