"""Proximal policy optimization, on `PPOClipAgent`'s loss."""

from collections.abc import Generator, Sequence
from typing import Any

import numpy as np
import tensorflow as tf
from gymnasium import spaces
from tf_agents.agents.ppo.ppo_clip_agent import PPOClipAgent
from tf_agents.trajectories import time_step

from sluice_client.wire.blocks import KIND, SOURCE
from sluice_client.wire.layout import RowKind
from sluice_core.algorithms.ppo import LOG_PROBABILITY, PpoConfig
from sluice_core.envs.task import Task
from sluice_core.policies.policy import NEXT_STATE, STATE, STATE_COLUMN

from .. import targets
from ..coordination.coordinator import Coordinator
from ..loops import on_policy
from ..loops.observations import observations
from ..networks import layers
from ..networks.features import Features
from ..networks.normalizers import RewardScaler
from ..networks.onnx_policy import OnnxPolicy
from ..networks.optimizers import Optimizer
from ..networks.perceptrons import ValueNetwork
from ..progress.counters import Progress
from ..updates.devices import Devices
from ..updates.updater import Batch, Updater
from .ppo_heads import Categorical, Gaussian

_IMAGES_AT_ONCE = 128


class Ppo:
    def __init__(self, task: Task, config: PpoConfig, devices: Devices) -> None:
        self.rng = np.random.default_rng(task.config.seed)
        self._config, self._task, self._replicas = config, task, devices.count
        features = Features(
            task.observations, config.encoder, normalize=config.normalize_observations
        )
        self._features, self._rewards = features, RewardScaler(config.gamma)
        size = config.recurrent_size
        self._memory = None if size is None else layers.Gru(features.size, size)
        spec = tf.TensorSpec((features.size + (size or 0),))
        head = Categorical if isinstance(task.action_space, spaces.Discrete) else Gaussian
        self._actor = head(spec, task.action_space, config)
        self._critic = ValueNetwork(spec, 1, config, output_gain=1.0)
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
        trained |= features.trained | layers.named("memory", getattr(self._memory, "layers", {}))
        self._learning_rate = tf.Variable(config.learning_rate, trainable=False)
        self._optimizer = Optimizer(
            "optimizer", trained, self._learning_rate, 1e-5, config.max_gradient_norm
        )
        scaler = {f"reward_scaler/{k}": v for k, v in self._rewards.moments.variables.items()}
        self.weights = trained | features.statistics | scaler
        self.training_state = self._optimizer.state | {"learning_rate": self._learning_rate}
        state = tf.TensorSpec((None, size or 0), tf.float32, STATE)
        inputs = [*features.signature, self._actor.noise_spec, *([state] if size else [])]
        self.policy = OnnxPolicy(self._act, inputs)
        self.updater = Updater(
            task.config, devices, self._update,
            loss_names=("policy_loss", "value_loss", "clip_fraction"),
            trained=trained,
            select_batch=_minibatch,
            set_by_chief=features.statistics | {"learning_rate": self._learning_rate},
        )  # fmt: skip
        actions = tf.TensorSpec(
            (None, *self._actor.action_spec.shape), self._actor.action_spec.dtype
        )
        self._evaluate = tf.function(
            self._evaluate_steps, [features.signature, state, actions], autograph=False
        )

    def train(
        self, coordinator: Coordinator, progress: Progress
    ) -> Generator[dict[str, float], None, None]:
        config, run = self._config, self._task.config
        for rollout in on_policy.rollouts(coordinator, progress, run, self.policy):
            remaining = progress.remaining(run) if config.anneal_learning_rate else 1
            self._learning_rate.assign(config.learning_rate * remaining)
            metrics, updates = self.learn(rollout)
            # Only now, so that the rollout was trained on as the actors saw it.
            if run.feeds_normalization_table:
                self._update_normalizers(coordinator)
            rollout.count_into(progress, updates)
            yield metrics

    def learn(self, rollout: on_policy.Rollout) -> tuple[dict[str, float], int]:
        """Trains on one rollout. Returns its metrics and the number of updates."""
        config, rows, at, continues = self._config, rollout.rows, rollout.steps, rollout.continues
        leaves, ends = self._task.observations, np.flatnonzero(~continues)
        before = observations(rollout.blocks, leaves, rows, at - 1)
        actions, acted = self._actor.from_replay(rows["action"][at]), rows[LOG_PROBABILITY.name][at]
        states = (
            np.zeros((len(at), 0), np.float32) if self._memory is None else rows[STATE_COLUMN][at]
        )
        values, next_states, log_probabilities, entropy = self._in_parts(before, states, actions)
        next_values, last = (
            np.roll(values, -1),
            observations(rollout.blocks, leaves, rows, at[ends]),
        )
        next_values[ends] = self._in_parts(last, next_states[ends], actions[ends])[0]
        rewards = rows["reward"][at]
        advantages = targets.advantages(
            rewards=self._rewards.scale(rewards) if config.normalize_rewards else rewards,
            values=values,
            next_values=next_values,
            terminated=rows["terminated"][at],
            continues=continues,
            gamma=config.gamma,
            gae_lambda=config.gae_lambda,
        )
        data = {f"observation/{index}": array for index, array in enumerate(before)}
        data |= {"action": actions, "acted": acted, "advantage": advantages}
        data["return"] = advantages + values
        if self._memory is not None:
            data |= {"state": states, "carried": np.roll(continues, 1)}
        if len(at) < config.rollout_steps:  # One shape, so one compilation.
            data = {k: np.resize(v, (config.rollout_steps, *v.shape[1:])) for k, v in data.items()}
        data["minibatches"], updates = self._shuffle(len(at))
        return self.updater(data, updates)[0] | {
            "entropy": float(entropy.mean()),
            "learning_rate": float(self._learning_rate.numpy()),
            "first_ratio_error": float(np.abs(np.expm1(log_probabilities - acted)).max()),
        }, updates

    def _shuffle(self, count: int) -> tuple[np.ndarray, int]:
        """Each update's steps: [updates, batch], or with memory [updates, sequences, steps]."""
        config = self._config
        length = 1 if self._memory is None else config.recurrent_steps
        sequences = (
            np.arange(-(-count // length) * length, dtype=np.int32).reshape(-1, length) % count
        )
        order = np.concatenate([self.rng.permutation(sequences) for _ in range(config.epochs)])
        most = config.epochs * config.rollout_steps // config.batch_size
        shape = (
            (config.batch_size,) if self._memory is None else (config.batch_size // length, length)
        )
        return np.resize(order, (most, *shape)), min(max(order.size // config.batch_size, 1), most)

    def _in_parts(self, seen: Sequence[np.ndarray], *others: np.ndarray) -> list[np.ndarray]:
        size = _IMAGES_AT_ONCE if self._features.trained else len(seen[0])
        parts = [
            self._evaluate([a[i : i + size] for a in seen], *(a[i : i + size] for a in others))
            for i in range(0, len(seen[0]), size)
        ]
        return [np.concatenate([t.numpy() for t in column]) for column in zip(*parts, strict=True)]

    def _perceive(self, observation: Sequence[tf.Tensor], state: Any) -> tuple[tf.Tensor, Any]:
        """What the actor and the critic take, and the next state."""
        features = self._features(observation)
        if self._memory is None:
            return features, state
        state = self._memory(features, state)
        return tf.concat([features, state], axis=1), state

    def _act(self, *inputs: tf.Tensor) -> dict[str, tf.Tensor]:
        count = len(self._features.signature)
        features, state = self._perceive(inputs[:count], inputs[-1])
        action, log_probability = self._actor.act(features, inputs[count])
        outputs = {"action": action, LOG_PROBABILITY.name: log_probability}
        return outputs if self._memory is None else outputs | {NEXT_STATE: state}

    def _evaluate_steps(self, observation: Any, state: tf.Tensor, actions: tf.Tensor) -> tuple:
        features, state = self._perceive(observation, state)
        distribution = self._actor(features)[0]
        values = self._critic(features)[0]
        return values, state, distribution.log_prob(actions), distribution.entropy()

    def _update(self, batch: Batch) -> tuple[tf.Tensor, tf.Tensor]:
        flat = batch
        if self._memory is not None:
            flat = {name: tf.reshape(v, (-1, *v.shape[2:])) for name, v in batch.items()}
        ones = tf.ones_like(flat["return"])
        with tf.GradientTape() as tape:
            parts = range(len(self._features.signature))
            features = self._features([flat[f"observation/{index}"] for index in parts])
            if self._memory is not None:
                states = self._memory.unroll(features, batch["state"], batch["carried"])
                features = tf.concat([features, states], axis=1)
            loss = self._agent.get_loss(
                time_step.TimeStep(tf.cast(ones, tf.int32), ones, ones, features),
                flat["action"], flat["acted"], flat["return"], flat["advantage"],
                action_distribution_parameters=None, weights=ones,
                train_step=self._agent.train_step_counter, debug_summaries=False, training=True,
            )  # fmt: skip
        self._optimizer.descend(tape, loss.loss)
        extra = loss.extra
        clipped = extra.clip_fraction / self._replicas
        return tf.stack([extra.policy_gradient_loss, extra.value_estimation_loss, clipped]), ones

    def _update_normalizers(self, coordinator: Coordinator) -> None:
        if (found := on_policy.read_normalization_table(coordinator)) is not None:
            rows, at = found
            self._features.update(rows, at)
            is_step = rows[KIND][at] == RowKind.STEP.value
            self._rewards.update(rows[SOURCE][at], rows["reward"][at], is_step)


def _minibatch(data: Batch, index: tf.Tensor) -> Batch:
    at = data["minibatches"][index]
    batch = {name: tf.gather(column, at) for name, column in data.items() if name != "minibatches"}
    mean, variance = tf.nn.moments(tf.reshape(batch["advantage"], (-1,)), axes=[0])
    return batch | {"advantage": (batch["advantage"] - mean) / (tf.sqrt(variance) + 1e-8)}


TRAINER = Ppo
