"""Trains proximal policy optimization, on the loss of TF-Agents' `PPOClipAgent`.

A rollout is the steps that the actors took with one version of the policy. Each gets generalized
advantage estimates A and returns R = A + V(s), and is then trained on for some epochs. With
ratio = pi(a | s) / pi_old(a | s), and A normalized within each minibatch:

    policy loss = -min(ratio * A, clip(ratio, 1 - clip_ratio, 1 + clip_ratio) * A)
    value loss  = value_coefficient * (V(s) - R) ** 2
    loss        = policy loss + value loss - entropy_coefficient * entropy
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import tensorflow as tf
from tf_agents.agents.ppo.ppo_clip_agent import PPOClipAgent
from tf_agents.trajectories import time_step
from tf_agents.utils import common

from sluice_client.reading.decoding import Columns
from sluice_client.wire.blocks import KIND, SOURCE
from sluice_client.wire.layout import RowKind
from sluice_core.algorithms.ppo import LOG_PROBABILITY, PpoConfig
from sluice_core.envs.task import Task
from sluice_core.policies.policy import NEXT_STATE, STATE, STATE_COLUMN
from sluice_core.spaces.actions import option_count
from sluice_core.tf_data import to_device

from .. import targets
from ..coordination.coordinator import Coordinator
from ..loops import on_policy
from ..loops.observations import observations
from ..networks import layers
from ..networks.features import Features
from ..networks.legal_options import legal_options
from ..networks.normalizers import RewardScaler
from ..networks.onnx_policy import OnnxPolicy
from ..networks.optimizers import Optimizer
from ..progress.counters import Progress
from ..trainer import MultiDeviceTrainer, Rounds
from ..updates.devices import Devices
from ..updates.updater import Batch, Updater
from . import byte_packing, ppo_diagnostics, ppo_minibatches
from .ppo_heads import point_out_wide_bounds
from .ppo_networks import Actor, Critic, Inputs
from .time_steps import mid_episode

# Two of the columns that updates train on. They go to other learner processes under these names.
OLD_LOG_PROBABILITY = "acted"  # Of the action, under the policy that the actor had.
FOLLOWS_PREVIOUS = "carried"  # Whether a step comes right after the one before it, in one episode.

_ADAM_EPSILON = 1e-5
_IMAGES_AT_ONCE = 128  # Limits the memory that a pass over a whole rollout takes.
_STEPS_FOR_KL = 256  # A pass over the whole rollout would slow training on images.


class _Predictions(NamedTuple):
    """What the current networks make of some steps. Each array has one entry for each step."""

    values: np.ndarray
    next_states: np.ndarray
    log_probabilities: np.ndarray
    entropies: np.ndarray


class PpoTrainer:
    """The `Trainer` of `agent.type: ppo`.

    The actor and the critic share the image encoders and, if the policy is recurrent, one GRU.
    """

    def __init__(self, task: Task, config: PpoConfig, devices: Devices) -> None:
        self.rng = np.random.default_rng(task.config.seed)
        self._task = task
        self._config = config
        self._device_count = devices.count
        self._reward_scaler = RewardScaler(config.gamma)

        self._features = Features(
            task.observations, config, normalize=config.normalize_observations
        )
        state_size = config.recurrent_size or 0
        self._gru = layers.Gru(self._features.size, state_size) if state_size else None
        input_spec = Inputs(tf.TensorSpec((self._features.size + state_size,)))
        if task.env.action_mask is not None:
            input_spec = input_spec._replace(legal=tf.TensorSpec((option_count(task.actions),)))
        self._actor = Actor(input_spec, task.actions, config)
        self._critic = Critic(input_spec, config)
        action_spec = self._actor.action_spec
        self._tf_agent = PPOClipAgent(
            time_step.time_step_spec(input_spec),
            action_spec,
            optimizer=tf.keras.optimizers.Adam(),  # Unused, as only the agent's loss is.
            actor_net=self._actor,
            value_net=self._critic,
            importance_ratio_clipping=config.clip_ratio,
            entropy_regularization=config.entropy_coefficient,
            value_pred_loss_coef=config.value_coefficient,
            normalize_observations=False,
            normalize_rewards=False,
        )

        trained = self._actor.named_variables("actor") | self._critic.named_variables("critic")
        trained |= self._features.encoder_weights
        if self._gru is not None:
            trained |= layers.named_variables("memory", self._gru.layers)
        self._learning_rate = tf.Variable(config.learning_rate, trainable=False)
        self._optimizer = Optimizer(
            "optimizer",
            trained,
            self._learning_rate,
            epsilon=_ADAM_EPSILON,
            max_gradient_norm=config.max_gradient_norm,
        )
        reward_statistics = self._reward_scaler.moments.named_variables("reward_scaler")
        self.weights = trained | self._features.statistics | reward_statistics
        self.weights |= self._actor.constants
        self.training_state = self._optimizer.state | {"learning_rate": self._learning_rate}

        state_spec = tf.TensorSpec((None, state_size), tf.float32, STATE)
        policy_inputs = [*self._features.signature, *self._actor.noise_specs]
        if self._gru is not None:
            policy_inputs.append(state_spec)
        self.policy = OnnxPolicy(self._act, policy_inputs)
        self.updater = Updater(
            task.config,
            devices,
            self._update,
            loss_names=("policy_loss", "value_loss", "clip_fraction"),
            trained=trained,
            select_batch=ppo_minibatches.select,
            set_by_chief=self._features.statistics | {"learning_rate": self._learning_rate},
        )
        actions_spec = {
            name: tf.TensorSpec((None, *spec.shape), spec.dtype)
            for name, spec in action_spec.items()
        }
        packed_signature = [byte_packing.packed_spec(spec) for spec in self._features.signature]
        self._traced_forward = tf.function(
            self._forward, [packed_signature, state_spec, actions_spec], autograph=False
        )

    def train(self, coordinator: Coordinator, progress: Progress) -> Rounds:
        """Collects a rollout and trains on it, until the run ends. See `Trainer.train`."""
        run_config = self._task.config
        config = self._config
        if not progress.updates:
            point_out_wide_bounds(self._task.actions, config)
        for rollout in on_policy.rollouts(coordinator, progress, run_config, self.policy):
            remaining = progress.remaining(run_config) if config.anneal_learning_rate else 1
            self._learning_rate.assign(config.learning_rate * remaining)
            metrics, updates = self.learn(rollout)
            # After training, so that the rollout is normalized as it was when the actors acted.
            if run_config.feeds_normalization_table:
                self._update_normalizers(coordinator)
            rollout.count_into(progress, updates)
            yield metrics

    def learn(self, rollout: on_policy.Rollout) -> tuple[dict[str, float], int]:
        """Trains on one rollout for all the epochs. Returns the metrics and how many updates.

        The rollout is copied to the device once, and each minibatch is gathered there. It cannot
        be fetched ahead, because the actors collect it with the weights of the update before.
        """
        rows = rollout.rows
        step_rows = rollout.steps
        # A row holds an action and what came of it, so the action's observation is a row earlier.
        packed_observation = self._packed_observation(rollout, step_rows - 1)
        observation = [self._as_device_column(array) for array in packed_observation]
        actions = self._actor.from_replay(rows, step_rows)
        old_log_probabilities = rows[LOG_PROBABILITY.name][step_rows]
        if self._gru is None:
            states = np.zeros((len(step_rows), 0), np.float32)
        else:
            states = rows[STATE_COLUMN][step_rows]

        predictions = self._predict(observation, states, actions)
        advantages = self._advantages(rollout, predictions, actions)
        returns = advantages + predictions.values

        columns = {
            **actions,
            OLD_LOG_PROBABILITY: old_log_probabilities,
            "advantage": advantages,
            "return": returns,
        }
        if self._gru is not None:
            columns["state"] = states
            columns[FOLLOWS_PREVIOUS] = np.roll(rollout.continues, 1)
        data = {f"observation/{index}": array for index, array in enumerate(observation)}
        data |= {name: self._as_device_column(column) for name, column in columns.items()}
        minibatches = ppo_minibatches.shuffle(len(step_rows), self._config, self.rng)
        data[ppo_minibatches.INDICES] = minibatches.indices
        losses, _ = self.updater(data, minibatches.updates)

        some = slice(None, None, max(len(step_rows) // _STEPS_FOR_KL, 1))
        some_observations = [np.ascontiguousarray(array[some]) for array in packed_observation]
        updated = self._predict(some_observations, states[some], _select(actions, some))
        kl = ppo_diagnostics.approximate_kl(old_log_probabilities[some], updated.log_probabilities)
        # Before the first update the ratio should be 1, or the actors ran some other policy.
        ratio_errors = np.abs(np.expm1(predictions.log_probabilities - old_log_probabilities))
        metrics = losses | {
            "approximate_kl": kl,
            "explained_variance": ppo_diagnostics.explained_variance(predictions.values, returns),
            "entropy": float(predictions.entropies.mean()),
            "learning_rate": float(self._learning_rate.numpy()),
            "first_ratio_error": float(ratio_errors.max()),
        }
        return metrics, minibatches.updates

    def _packed_observation(self, rollout: on_policy.Rollout, at: np.ndarray) -> list[np.ndarray]:
        """The observations in the rows with the indices `at`, with their bytes packed in words."""
        arrays = observations(rollout.block_format, self._task.observations, rollout.rows, at)
        return [byte_packing.pack(array) for array in arrays]

    def _unpacked(self, observation: Sequence[tf.Tensor]) -> list[tf.Tensor]:
        return list(map(byte_packing.unpack, observation, self._features.signature))

    def _as_device_column(self, column: np.ndarray) -> np.ndarray | tf.Tensor:
        """Copies one of a rollout's columns to the device.

        A short one is repeated up to the usual length, so that the updates compile only once.
        """
        length = self._config.rollout_steps
        if len(column) < length:
            column = np.resize(column, (length, *column.shape[1:]))
        return to_device(column)

    def _advantages(
        self, rollout: on_policy.Rollout, predictions: _Predictions, actions: Columns
    ) -> np.ndarray:
        rows = rollout.rows
        step_rows = rollout.steps
        continues = rollout.continues
        # Most steps lead to the next step's observation, whose value is known. The others end an
        # episode or an environment's part of the rollout, and their own observation is valued.
        next_values = np.roll(predictions.values, -1)
        ends = np.flatnonzero(~continues)
        final_observation = self._packed_observation(rollout, step_rows[ends])
        final = self._predict(
            final_observation, predictions.next_states[ends], _select(actions, ends)
        )
        next_values[ends] = final.values

        rewards = rows["reward"][step_rows]
        if self._config.normalize_rewards:
            rewards = self._reward_scaler.scale(rewards)
        return targets.advantages(
            rewards=rewards,
            values=predictions.values,
            next_values=next_values,
            terminated=rows["terminated"][step_rows],
            continues=continues,
            gamma=self._config.gamma,
            gae_lambda=self._config.gae_lambda,
        )

    def _update(self, batch: Batch) -> tuple[tf.Tensor, tf.Tensor]:
        """Makes one gradient step, and returns the losses and a placeholder.

        `Updater` expects an error for each example, to make priorities of. PPO's replay is never
        prioritized, so it returns ones.
        """
        flat_batch = batch
        if self._gru is not None:  # From [sequences, steps, ...] to [sequences * steps, ...].
            flat_batch = {name: _merge_outer_axes(column) for name, column in batch.items()}
        array_count = len(self._features.signature)
        packed = [flat_batch[f"observation/{index}"] for index in range(array_count)]
        observation = self._unpacked(packed)
        ones = tf.ones_like(flat_batch["return"])
        with tf.GradientTape() as tape:
            features = self._features(observation)
            if self._gru is not None:
                states = self._gru.unroll(features, batch["state"], batch[FOLLOWS_PREVIOUS])
                features = tf.concat([features, states], axis=1)
            inputs = self._inputs(features, observation)
            loss_info = self._tf_agent.get_loss(
                mid_episode(inputs, reward=ones, discount=ones),  # The loss reads neither.
                actions={name: flat_batch[name] for name in self._actor.action_spec},
                act_log_probs=flat_batch[OLD_LOG_PROBABILITY],
                returns=flat_batch["return"],
                normalized_advantages=flat_batch["advantage"],
                action_distribution_parameters=None,  # Only a KL penalty would need them.
                weights=ones,
                train_step=self._tf_agent.train_step_counter,
                debug_summaries=False,
                training=True,
            )
        self._optimizer.minimize(tape, loss_info.loss)
        parts = loss_info.extra
        # The devices' results are summed, and this one alone is a mean over the device's own part.
        clip_fraction = parts.clip_fraction / self._device_count
        losses = tf.stack([parts.policy_gradient_loss, parts.value_estimation_loss, clip_fraction])
        return losses, ones

    def _update_normalizers(self, coordinator: Coordinator) -> None:
        """Empties the normalization table into the statistics of observations and rewards."""
        contents = on_policy.read_normalization_table(coordinator)
        if contents is None:
            return
        rows, indices = contents
        self._features.update_normalizers(rows, indices)
        is_step = rows[KIND][indices] == RowKind.STEP.value
        self._reward_scaler.update(rows[SOURCE][indices], rows["reward"][indices], is_step)

    def _act(self, *inputs: tf.Tensor) -> dict[str, tf.Tensor]:
        """Samples the policy. Its inputs are the observation, noise and, if recurrent, a state."""
        array_count = len(self._features.signature)
        noises = inputs[array_count : array_count + len(self._actor.noise_specs)]
        state = None if self._gru is None else inputs[-1]
        encoded, next_state = self._encode(inputs[:array_count], state)
        actions, log_probability = self._actor.act(encoded, noises)
        outputs = actions | {LOG_PROBABILITY.name: log_probability}
        if self._gru is not None:
            outputs[NEXT_STATE] = next_state
        return outputs

    def _predict(
        self, observation: Sequence[np.ndarray | tf.Tensor], states: np.ndarray, actions: Columns
    ) -> _Predictions:
        """Runs `_forward` on as many steps as there are actions, in parts if they have images."""
        step_count = len(states)
        has_encoders = bool(self._features.encoder_weights)
        part_size = _IMAGES_AT_ONCE if has_encoders else step_count
        results = []
        for start in range(0, step_count, part_size):
            part = slice(start, min(start + part_size, step_count))
            observation_part = [array[part] for array in observation]
            tensors = self._traced_forward(observation_part, states[part], _select(actions, part))
            results.append([tensor.numpy() for tensor in tensors])
        return _Predictions(*(np.concatenate(parts) for parts in zip(*results, strict=True)))

    def _forward(
        self, observation: Sequence[tf.Tensor], state: tf.Tensor, actions: Batch
    ) -> tuple[tf.Tensor, ...]:
        """The fields of `_Predictions`, as tensors. The observation's bytes are packed."""
        encoded, next_state = self._encode(self._unpacked(observation), state)
        distributions, _ = self._actor(encoded)
        values, _ = self._critic(encoded)
        log_probabilities = common.log_probability(distributions, actions, self._actor.action_spec)
        entropies = common.entropy(distributions, self._actor.action_spec, outer_rank=1)
        return values, next_state, log_probabilities, entropies

    def _encode(
        self, observation: Sequence[tf.Tensor], state: tf.Tensor | None
    ) -> tuple[Inputs, tf.Tensor | None]:
        """The input of the actor and the critic, and the next recurrent state."""
        features = self._features(observation)
        if self._gru is None:
            return self._inputs(features, observation), state
        next_state = self._gru(features, state)
        features = tf.concat([features, next_state], axis=1)
        return self._inputs(features, observation), next_state

    def _inputs(self, features: tf.Tensor, observation: Sequence[tf.Tensor]) -> Inputs:
        legal = legal_options(self._task, observation)
        return Inputs(features) if legal is None else Inputs(features, legal)


def _select(columns: Columns, steps: slice | np.ndarray) -> Columns:
    return {name: column[steps] for name, column in columns.items()}


def _merge_outer_axes(column: tf.Tensor) -> tf.Tensor:
    return tf.reshape(column, (-1, *column.shape[2:]))


TRAINER: type[MultiDeviceTrainer] = PpoTrainer
