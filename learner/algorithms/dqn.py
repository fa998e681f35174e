"""Trains deep Q-learning, optionally double and dueling, on the loss of TF-Agents' `DqnAgent`.

For a transition (s, a, r, s') whose discount d is gamma ** steps, or 0 after a termination:

    a'     = argmax Q(s', .) if double, and otherwise argmax Q_target(s', .)
    target = r + d * Q_target(s', a')
    loss   = the squared or Huber error of Q(s, a), times the transition's importance weight

With an action mask, each argmax is over the legal actions.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf
from tf_agents.agents.dqn.dqn_agent import DdqnAgent, DqnAgent
from tf_agents.specs import BoundedTensorSpec
from tf_agents.trajectories import PolicyStep, Transition, time_step
from tf_agents.utils import common

from sluice_client.wire.blocks import BlockFormat
from sluice_core.algorithms.dqn import DqnConfig
from sluice_core.envs.task import Task
from sluice_core.policies.policy import RANK, UNIFORM_NOISE

from ..coordination.coordinator import Coordinator
from ..loops.off_policy import OffPolicyLoop
from ..loops.transitions import TransitionExtractor, observations_in
from ..networks.features import Features
from ..networks.legal_options import legal_options
from ..networks.onnx_policy import OnnxPolicy
from ..networks.optimizers import Optimizer, soft_update
from ..networks.perceptrons import Perceptron
from ..progress.counters import Progress
from ..trainer import MultiDeviceTrainer, Rounds
from ..updates.devices import Devices
from ..updates.updater import Batch, RoundResult, Updater
from .dqn_actions import NumberedActions, draw_legal
from .time_steps import mid_episode

# The online and the target network each have an image encoder, but the agent gives both networks
# the same observation. So that observation has a pair of features, with these indices, and then the
# mask of the legal actions.
_ONLINE = 0
_TARGET = 1

_ADAM_EPSILON = 1e-5
_ERROR_LOSSES = {
    "squared": common.element_wise_squared_loss,
    "huber": common.element_wise_huber_loss,
}


class _QNetwork(Perceptron):
    """Gives the value of each action, from the one of a pair of features that is its own."""

    def __init__(
        self, pair_spec: Any, own_index: int, action_count: int, config: DqnConfig
    ) -> None:
        output_size = 1 + action_count if config.dueling else action_count
        super().__init__(pair_spec, output_size, config, input_size=pair_spec[own_index].shape[0])
        self._own_index = own_index
        self._dueling = config.dueling

    def call(self, pair: Any, step_type: Any = (), network_state: Any = ()) -> Any:
        """Returns the Q-values, and the unchanged state that TF-Agents expects with them."""
        return self.q_values(pair[self._own_index]), network_state

    def q_values(self, features: tf.Tensor) -> tf.Tensor:
        """Turns [batch, features] into [batch, actions]."""
        outputs = self.outputs(features)
        if not self._dueling:
            return outputs
        state_value = outputs[:, :1]
        advantages = outputs[:, 1:]
        return state_value + advantages - tf.reduce_mean(advantages, axis=1, keepdims=True)


class DqnTrainer:
    """The `Trainer` of `agent.type: dqn`."""

    def __init__(self, task: Task, config: DqnConfig, devices: Devices) -> None:
        self.rng = np.random.default_rng(task.config.seed)
        self._task = task
        self._config = config
        self._actions = NumberedActions(task.actions)
        action_count = self._actions.count

        self._features = Features(task.observations, config, normalize=False)
        self._target_features = Features(
            task.observations, config, normalize=False, name="target_encoder"
        )
        features_spec = tf.TensorSpec((self._features.size,))
        pair_spec = (features_spec, features_spec)
        self._q_network = _QNetwork(pair_spec, _ONLINE, action_count, config)
        target_network = _QNetwork(pair_spec, _TARGET, action_count, config)
        agent_class = DdqnAgent if config.double else DqnAgent
        self._tf_agent = agent_class(
            time_step.time_step_spec((pair_spec, tf.TensorSpec((action_count,)))),
            BoundedTensorSpec((), tf.int64, 0, action_count - 1),
            observation_and_action_constraint_splitter=lambda pair_and_legal: pair_and_legal,
            q_network=self._q_network,
            target_q_network=target_network,
            optimizer=None,  # Only the agent's loss is used.
            td_errors_loss_fn=_ERROR_LOSSES[config.loss],
            gamma=1.0,  # Each transition's discount has gamma in it, once for each of its steps.
        )
        online = self._q_network.named_variables("q") | self._features.encoder_weights
        target = target_network.named_variables("target") | self._target_features.encoder_weights
        soft_update(target, online, tau=1)
        soft_update(self._target_features.statistics, self._features.statistics, tau=1)

        self._learning_rate = tf.Variable(config.learning_rate, trainable=False)
        self._optimizer = Optimizer(
            "optimizer",
            online,
            self._learning_rate,
            epsilon=_ADAM_EPSILON,
            max_gradient_norm=config.max_gradient_norm,
        )
        # It is 1 until the first update. Actors then take uniform actions, not the network's.
        self._untrained = tf.Variable(1.0, trainable=False)
        self.weights = online | target | {"untrained": self._untrained}
        self.weights |= self._features.statistics | self._target_features.statistics
        self.training_state = self._optimizer.state | {"learning_rate": self._learning_rate}

        noise_spec = tf.TensorSpec((None, 2), tf.float32, UNIFORM_NOISE)
        rank_spec = tf.TensorSpec((None,), tf.float32, RANK)
        self.policy = OnnxPolicy(self._act, [*self._features.signature, noise_spec, rank_spec])
        self.updater = Updater(
            task.config,
            devices,
            self._update,
            loss_names=("q_loss",),
            trained=online,
            after_update=lambda: soft_update(target, online, config.tau),
            set_by_chief={"learning_rate": self._learning_rate},
        )

    def train(self, coordinator: Coordinator, progress: Progress) -> Rounds:
        """Trains on n-step transitions from replay until the run ends. See `Trainer.train`."""
        run_config = self._task.config
        config = self._config

        def anneal_and_learn(batches: dict[str, Any], updates: int) -> RoundResult:
            remaining = progress.remaining(run_config) if config.anneal_learning_rate else 1
            self._learning_rate.assign(config.learning_rate * remaining)
            return self.learn(batches, updates)

        def transitions(block_format: BlockFormat) -> TransitionExtractor:
            return TransitionExtractor(
                block_format, self._task.observations, config.n_step, config.gamma
            )

        loop = OffPolicyLoop(run_config, config, self, anneal_and_learn, coordinator, progress)
        return loop.run(transitions)

    def learn(self, batches: dict[str, Any], updates: int) -> RoundResult:
        """Makes one update on each of the first `updates` batches of transitions."""
        if self._untrained.numpy():
            self._features.warn_of_loose_bounds(observations_in(batches, "before"))
        result = self.updater(batches, updates)
        self._untrained.assign(0.0)
        return result

    def _act(self, *inputs: tf.Tensor) -> dict[str, tf.Tensor]:
        """Epsilon-greedy over the legal actions. Epsilon falls as the rank goes from 0 to 1."""
        *observation, noise, rank = inputs
        epsilon = tf.pow(self._config.epsilon, 1 + self._config.epsilon_exponent * rank)
        # Written this way round so that evaluation, whose noise is zero, never explores.
        explores = noise[:, 0] > 1 - tf.maximum(epsilon, self._untrained)
        q_values = self._q_network.q_values(self._features(observation))
        legal = self._legal_actions(observation)
        greedy_action = tf.argmax(tf.where(legal > 0, q_values, tf.float32.min), axis=1)
        random_action = draw_legal(legal, noise[:, 1])
        return self._actions.to_replay(tf.where(explores, random_action, greedy_action))

    def _legal_actions(self, observation: Sequence[tf.Tensor]) -> tf.Tensor:
        """[batch, actions], with 1.0 for each legal action. Without a mask, all are legal."""
        options = legal_options(self._task, observation)
        if options is None:
            return tf.ones((tf.shape(observation[0])[0], self._actions.count))
        return self._actions.legal(options)

    def _update(self, batch: Batch) -> tuple[tf.Tensor, tf.Tensor]:
        """One gradient step. Returns the loss, [1], and each transition's TD error."""
        next_observation = observations_in(batch, "after")
        next_pair = (self._features(next_observation), self._target_features(next_observation))
        next_legal = self._legal_actions(next_observation)
        with tf.GradientTape() as tape:
            features = self._features(observations_in(batch, "before"))
            # The agent looks at neither the target's features nor the mask of the first step.
            before = ((features, features), next_legal)
            after = (next_pair, next_legal)
            transition = Transition(
                time_step=mid_episode(before, batch["reward"], batch["discount"]),
                action_step=PolicyStep(self._actions.from_replay(batch)),
                next_time_step=mid_episode(after, batch["reward"], batch["discount"]),
            )
            loss_info = self._tf_agent.loss(transition, weights=batch.get("weight"))
        self._optimizer.minimize(tape, loss_info.loss)
        return loss_info.loss[None], loss_info.extra.td_error


TRAINER: type[MultiDeviceTrainer] = DqnTrainer
