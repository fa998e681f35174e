"""Trains soft actor-critic, on the losses of TF-Agents' `SacAgent`.

For a transition (s, a, r, s') whose discount d is gamma ** steps, or 0 after a termination, with
u and u' sampled from the policy at s and s', and the temperature alpha:

    target           = r + d * (min(Q1_target, Q2_target)(s', u') - alpha * log pi(u' | s'))
    critic loss      = ((Q1(s, a) - target) ** 2 + (Q2(s, a) - target) ** 2) / 2
    actor loss       = alpha * log pi(u | s) - min(Q1, Q2)(s, u)
    temperature loss = log(alpha) * (-log pi(u | s) - target_entropy)

The networks see actions as flat vectors in [-1, 1], whatever the environment's shape and bounds. A
dimension whose bounds are equal is fixed: they see 0 there, and it takes no part in log pi.
"""

import math
from typing import Any

import numpy as np
import tensorflow as tf
from tf_agents.specs import BoundedTensorSpec
from tf_agents.trajectories import TimeStep, time_step

from sluice_client.wire.blocks import BlockFormat
from sluice_core.algorithms.sac import SacConfig
from sluice_core.envs.task import Task
from sluice_core.policies.policy import NORMAL_NOISE

from ..coordination.coordinator import Coordinator
from ..loops.off_policy import OffPolicyLoop
from ..loops.transitions import TransitionExtractor, observations_in
from ..networks.features import Features
from ..networks.onnx_policy import OnnxPolicy
from ..networks.optimizers import Optimizer, soft_update
from ..networks.perceptrons import Perceptron, ValueNetwork
from ..private_apis import SacLosses
from ..progress.counters import Progress
from ..trainer import MultiDeviceTrainer, Rounds
from ..updates.devices import Devices
from ..updates.updater import Batch, RoundResult, Updater
from .sac_actions import FlatActions
from .time_steps import mid_episode

_MIN_LOG_STD = -20.0
_MAX_LOG_STD = 2.0


class _SquashedGaussianActor(Perceptron):
    """The policy: a diagonal Gaussian whose samples tanh squashes into [-1, 1]."""

    def __init__(self, features_spec: Any, is_free: np.ndarray, config: SacConfig) -> None:
        """`is_free` says for each dimension of the action whether its bounds differ."""
        # Fixed dimensions have outputs too, since checkpoints hold weights for them.
        super().__init__(features_spec, 2 * len(is_free), config)
        self._free_mask = None if is_free.all() else is_free.astype(np.float32)

    def call(self, features: tf.Tensor, step_type: Any = (), network_state: Any = ()) -> Any:
        """Returns the action without noise. `SacAgent` calls this only to build the network."""
        action, _ = self.sample(features, noise=tf.zeros(()))
        return action, network_state

    def sample(self, features: tf.Tensor, noise: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """Returns the actions that standard normal `noise` gives, and their log probabilities."""
        mean, log_std = tf.split(self.outputs(features), 2, axis=-1)
        log_std = tf.clip_by_value(log_std, _MIN_LOG_STD, _MAX_LOG_STD)
        unsquashed = mean + tf.exp(log_std) * noise
        # log(1 - tanh(x) ** 2), in a form that stays finite where tanh saturates.
        log_tanh_slope = 2 * (math.log(2) - unsquashed - tf.nn.softplus(-2 * unsquashed))
        gaussian_log_density = -0.5 * (noise * noise + math.log(2 * math.pi)) - log_std
        log_densities = gaussian_log_density - log_tanh_slope
        action = tf.tanh(unsquashed)
        if self._free_mask is not None:
            log_densities *= self._free_mask
            action *= self._free_mask  # The critics are trained on no other value there.
        return action, tf.reduce_sum(log_densities, axis=-1)


class SacTrainer:
    """The `Trainer` of `agent.type: sac`.

    All its networks share one encoder for each image, which only the critics' loss trains.
    """

    def __init__(self, task: Task, config: SacConfig, devices: Devices) -> None:
        self.rng = np.random.default_rng(task.config.seed)
        self._task = task
        self._config = config
        self._actions = FlatActions(task.actions)

        self._features = Features(task.observations, config, normalize=False)
        features_spec = tf.TensorSpec((self._features.size,))
        action_spec = BoundedTensorSpec((self._actions.size,), tf.float32, -1, 1)
        is_free = self._actions.is_free
        self._actor = _SquashedGaussianActor(features_spec, is_free, config)
        critic_1, critic_2, target_1, target_2 = (
            ValueNetwork((features_spec, action_spec), 1, config) for _ in range(4)
        )
        target_entropy = config.target_entropy
        if target_entropy is None:
            target_entropy = -np.count_nonzero(is_free)
        self._tf_agent = SacLosses(
            time_step.time_step_spec(features_spec),
            action_spec,
            actor_network=self._actor,
            critic_network=critic_1,
            critic_network_2=critic_2,
            target_critic_network=target_1,
            target_critic_network_2=target_2,
            actor_optimizer=None,  # Only the agent's losses are used.
            critic_optimizer=None,
            alpha_optimizer=None,
            initial_log_alpha=math.log(config.initial_temperature),
            target_entropy=target_entropy,
        )
        critics = critic_1.named_variables("critic_1") | critic_2.named_variables("critic_2")
        targets = target_1.named_variables("target_1") | target_2.named_variables("target_2")
        soft_update(targets, critics, tau=1)

        critics_and_encoders = critics | self._features.encoder_weights
        actor = self._actor.named_variables("actor")
        temperature = {"log_temperature": self._tf_agent.log_temperature}
        rate = config.learning_rate
        self._critic_optimizer = Optimizer("critic_optimizer", critics_and_encoders, rate)
        self._actor_optimizer = Optimizer("actor_optimizer", actor, rate)
        self._temperature_optimizer = Optimizer("temperature_optimizer", temperature, rate)
        # It is 1 until the first update. Actors then take uniform actions, not the network's.
        self._untrained = tf.Variable(1.0, trainable=False)
        untrained = {"untrained": self._untrained}
        self.weights = targets | untrained | critics_and_encoders | actor | temperature
        self.weights |= self._features.statistics
        self.training_state = (
            self._critic_optimizer.state
            | self._actor_optimizer.state
            | self._temperature_optimizer.state
        )

        noise_spec = tf.TensorSpec((None, self._actions.size), tf.float32, NORMAL_NOISE)
        self.policy = OnnxPolicy(self._act, [*self._features.signature, noise_spec])
        self.updater = Updater(
            task.config,
            devices,
            self._update,
            loss_names=("critic_loss", "actor_loss", "temperature_loss"),
            trained=critics_and_encoders | actor,
            after_update=lambda: soft_update(targets, critics, config.tau),
        )

    def train(self, coordinator: Coordinator, progress: Progress) -> Rounds:
        """Trains on n-step transitions from replay until the run ends. See `Trainer.train`."""
        config = self._config

        def transitions(block_format: BlockFormat) -> TransitionExtractor:
            return TransitionExtractor(
                block_format, self._task.observations, config.n_step, config.gamma
            )

        loop = OffPolicyLoop(self._task.config, config, self, self.learn, coordinator, progress)
        return loop.run(transitions)

    def learn(self, batches: dict[str, Any], updates: int) -> RoundResult:
        """Makes one update on each of the first `updates` batches of transitions."""
        if self._untrained.numpy():
            self._features.warn_of_loose_bounds(observations_in(batches, "before"))
        # Each transition needs a sample of the policy at its observation, and one at the next.
        noise_shape = (*batches["reward"].shape, 2, self._actions.size)
        noise = self.rng.standard_normal(noise_shape, np.float32)
        losses, errors = self.updater(batches | {"noise": noise}, updates)
        self._untrained.assign(0.0)
        temperature = float(np.exp(self._tf_agent.log_temperature.numpy()))
        return RoundResult(losses | {"temperature": temperature}, errors)

    def _act(self, *inputs: tf.Tensor) -> dict[str, tf.Tensor]:
        """Samples the policy, and scales the action to the environment's bounds."""
        *observation, noise = inputs
        policy_action, _ = self._actor.sample(self._features(observation), noise)
        uniform_action = tf.math.erf(noise / math.sqrt(2))  # From normal to uniform in [-1, 1].
        action = self._untrained * uniform_action + (1 - self._untrained) * policy_action
        return self._actions.to_replay(action)

    def _update(self, batch: Batch) -> tuple[tf.Tensor, tf.Tensor]:
        """One gradient step for each loss. Returns the losses and each transition's TD error."""
        noise, next_noise = tf.unstack(batch["noise"], axis=1)
        next_features = self._features(observations_in(batch, "after"))
        next_step = mid_episode(next_features, batch["reward"], batch["discount"])

        self._tf_agent.sampled = self._actor.sample(next_features, next_noise)
        with tf.GradientTape() as tape:
            features = self._features(observations_in(batch, "before"))
            step = mid_episode(features, batch["reward"], batch["discount"])
            critic_loss, td_error = self._critic_loss(batch, step, next_step)
        self._critic_optimizer.minimize(tape, critic_loss)

        with tf.GradientTape(persistent=True) as tape:
            features = tf.stop_gradient(features)
            step = mid_episode(features, batch["reward"], batch["discount"])
            self._tf_agent.sampled = self._actor.sample(features, noise)
            actor_loss = self._tf_agent.actor_loss(step)
            temperature_loss = self._tf_agent.alpha_loss(step)
        self._actor_optimizer.minimize(tape, actor_loss)
        self._temperature_optimizer.minimize(tape, temperature_loss)
        return tf.stack([critic_loss, actor_loss, temperature_loss]), td_error

    def _critic_loss(
        self, batch: Batch, step: TimeStep, next_step: TimeStep
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """The critics' loss, and the mean of their two absolute errors on each transition."""
        absolute_errors = []

        def squared_error(target: tf.Tensor, value: tf.Tensor) -> tf.Tensor:
            # The agent returns only the loss, so the errors that priorities need are noted here.
            absolute_errors.append(tf.abs(target - value))
            return tf.square(target - value)

        summed_loss = self._tf_agent.critic_loss(
            step,
            self._actions.from_replay(batch),
            next_step,
            td_errors_loss_fn=squared_error,
            gamma=1.0,  # Each transition's discount has gamma in it, once for each of its steps.
            weights=batch.get("weight"),
        )
        return 0.5 * summed_loss, tf.add_n(absolute_errors) / 2


TRAINER: type[MultiDeviceTrainer] = SacTrainer
