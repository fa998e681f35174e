"""Soft actor-critic, on `SacAgent`'s losses."""

import math
from typing import Any

import numpy as np
import tensorflow as tf
from tf_agents.specs import BoundedTensorSpec
from tf_agents.trajectories import time_step

from sluice_core.algorithms.sac import SacConfig
from sluice_core.envs.task import Task
from sluice_core.policies.policy import NORMAL_NOISE

from ..coordination.coordinator import Coordinator
from ..loops.off_policy import OffPolicyLoop, Rounds
from ..loops.transitions import TransitionExtractor, observations_in
from ..networks.features import Features
from ..networks.layers import Variables
from ..networks.onnx_policy import OnnxPolicy
from ..networks.optimizers import Optimizer, blend
from ..networks.perceptrons import Perceptron, ValueNetwork
from ..private_apis import SacLosses
from ..progress.counters import Progress
from ..updates.devices import Devices
from ..updates.updater import Batch, Updater


class _Actor(Perceptron):
    """A Gaussian squashed into [-1, 1]."""

    def call(self, features: tf.Tensor, step_type: Any = (), network_state: Any = ()) -> Any:
        return self.sample(features, tf.zeros(()))[0], network_state

    def sample(self, features: tf.Tensor, noise: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        mean, log_std = tf.split(self.outputs(features), 2, axis=-1)
        log_std = tf.clip_by_value(log_std, -20.0, 2.0)
        raw = mean + tf.exp(log_std) * noise
        # log(1 - tanh(raw) ** 2), in a form that stays finite where tanh saturates.
        log_slope = 2 * (math.log(2) - raw - tf.nn.softplus(-2 * raw))
        densities = -0.5 * (noise * noise + math.log(2 * math.pi)) - log_std - log_slope
        return tf.tanh(raw), tf.reduce_sum(densities, axis=-1)


class Sac:
    """Images have one encoder, which the critics train and the actor only reads."""

    def __init__(self, task: Task, config: SacConfig, devices: Devices) -> None:
        self.rng = np.random.default_rng(task.config.seed)
        self._config, self._task = config, task
        self._features = Features(task.observations, config.encoder, normalize=False)
        space = task.action_space
        low, high = (bound.astype(np.float64).ravel() for bound in (space.low, space.high))
        self._middle = ((high + low) / 2).astype(np.float32)
        self._reach = ((high - low) / 2).astype(np.float32)
        size, spec = len(low), tf.TensorSpec((self._features.size,))
        action_spec = BoundedTensorSpec((size,), tf.float32, -1, 1)
        self._actor = _Actor(spec, 2 * size, config)
        names = ("critic_1", "critic_2", "target_1", "target_2")
        critics = {name: ValueNetwork((spec, action_spec), 1, config) for name in names}
        self._agent = SacLosses(
            time_step.time_step_spec(spec), action_spec, critics["critic_1"], self._actor,
            None, None, None,  # Only the agent's losses are used, not its optimizers.
            critic_network_2=critics["critic_2"],
            target_critic_network=critics["target_1"],
            target_critic_network_2=critics["target_2"],
            initial_log_alpha=math.log(config.initial_temperature),
            target_entropy=-size if config.target_entropy is None else config.target_entropy,
        )  # fmt: skip
        named = {name: critic.named_variables(name) for name, critic in critics.items()}
        online, targets = (named[f"{kind}_1"] | named[f"{kind}_2"] for kind in ("critic", "target"))
        blend(targets.values(), online.values(), 1)
        trained = {
            "critic": online | self._features.trained,
            "actor": self._actor.named_variables("actor"),
            "temperature": {"log_temperature": self._agent.log_temperature},
        }
        self._optimizers = {
            name: Optimizer(f"{name}_optimizer", variables, config.learning_rate, 1e-8)
            for name, variables in trained.items()
        }
        # Until the first update, actors take uniform actions in place of an untrained network's.
        self._untrained = tf.Variable(1.0, trainable=False)
        self.weights = targets | {"untrained": self._untrained}
        self.training_state: Variables = {}
        for name, variables in trained.items():
            self.weights |= variables
            self.training_state |= self._optimizers[name].state
        noise_spec = tf.TensorSpec((None, size), tf.float32, NORMAL_NOISE)
        self.policy = OnnxPolicy(self._act, [*self._features.signature, noise_spec])
        self.updater = Updater(
            task.config, devices, self._update,
            loss_names=("critic_loss", "actor_loss", "temperature_loss"),
            trained=trained["critic"] | trained["actor"],
            after_update=lambda: blend(targets.values(), online.values(), config.tau),
        )  # fmt: skip

    def train(self, coordinator: Coordinator, progress: Progress) -> Rounds:
        task, config = self._task, self._config
        loop = OffPolicyLoop(task.config, config, self, self.learn, coordinator, progress)
        return loop.run(
            lambda b: TransitionExtractor(b, task.observations, config.n_step, config.gamma)
        )

    def learn(self, batches: dict[str, Any], updates: int) -> tuple[dict[str, float], np.ndarray]:
        """Trains on the first `updates` of a round of batches."""
        shape = (*batches["reward"].shape, 2, len(self._reach))
        noise = self.rng.standard_normal(shape, np.float32)
        losses, errors = self.updater(batches | {"noise": noise}, updates)
        self._untrained.assign(0.0)
        return losses | {"temperature": float(np.exp(self._agent.log_temperature.numpy()))}, errors

    def _act(self, *inputs: tf.Tensor) -> dict[str, tf.Tensor]:
        learnt = self._actor.sample(self._features(inputs[:-1]), inputs[-1])[0]
        uniform = tf.math.erf(inputs[-1] / math.sqrt(2))
        action = self._untrained * uniform + (1 - self._untrained) * learnt
        shape = (-1, *self._task.action_space.shape)
        return {"action": tf.reshape(self._middle + self._reach * action, shape)}

    def _update(self, batch: Batch) -> tuple[tf.Tensor, tf.Tensor]:
        def step(features: tf.Tensor) -> Any:
            middle = tf.ones_like(batch["reward"], tf.int32)
            return time_step.TimeStep(middle, batch["reward"], batch["discount"], features)

        errors = []

        def squared_error(target: tf.Tensor, value: tf.Tensor) -> tf.Tensor:
            errors.append(tf.abs(target - value))
            return tf.square(target - value)

        flat = tf.reshape(batch["action"], (-1, len(self._reach)))
        action = tf.math.divide_no_nan(flat - self._middle, self._reach)
        noise, next_noise = tf.unstack(batch["noise"], axis=1)
        following = self._features(observations_in(batch, "after"))
        after, self._agent.sampled = step(following), self._actor.sample(following, next_noise)
        with tf.GradientTape() as tape:
            features = self._features(observations_in(batch, "before"))
            # Each transition's discount has gamma in it, once for each of its steps.
            critic_loss = 0.5 * self._agent.critic_loss(
                step(features), action, after, squared_error, 1.0, weights=batch.get("weight")
            )
        self._optimizers["critic"].descend(tape, critic_loss)
        with tf.GradientTape(persistent=True) as tape:
            features = tf.stop_gradient(features)
            before, self._agent.sampled = step(features), self._actor.sample(features, noise)
            actor_loss, temperature_loss = (
                self._agent.actor_loss(before),
                self._agent.alpha_loss(before),
            )
        self._optimizers["actor"].descend(tape, actor_loss)
        self._optimizers["temperature"].descend(tape, temperature_loss)
        return tf.stack([critic_loss, actor_loss, temperature_loss]), tf.add_n(errors) / 2


TRAINER = Sac
