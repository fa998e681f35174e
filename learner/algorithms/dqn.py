"""Deep Q-learning, double and dueling, on the losses of `DqnAgent` and `DdqnAgent`."""

from typing import Any

import numpy as np
import tensorflow as tf
from tf_agents.agents.dqn.dqn_agent import DdqnAgent, DqnAgent
from tf_agents.specs import BoundedTensorSpec
from tf_agents.trajectories import PolicyStep, Transition, time_step
from tf_agents.utils import common

from sluice_core.algorithms.dqn import DqnConfig
from sluice_core.envs.task import Task
from sluice_core.policies.policy import RANK, UNIFORM_NOISE

from ..coordination.coordinator import Coordinator
from ..loops.off_policy import OffPolicyLoop, Rounds
from ..loops.transitions import TransitionExtractor, observations_in
from ..networks.features import Features
from ..networks.onnx_policy import OnnxPolicy
from ..networks.optimizers import Optimizer, blend
from ..networks.perceptrons import Perceptron
from ..progress.counters import Progress
from ..updates.devices import Devices
from ..updates.updater import Batch, Updater

_ONLINE, _TARGET = 0, 1


class _QNetwork(Perceptron):
    """The agent's observation is a pair: the online encoder's features, and the target's."""

    def __init__(self, spec: Any, own: int, actions: int, config: DqnConfig) -> None:
        super().__init__(spec, actions + config.dueling, config, input_size=spec[own].shape[0])
        self._own, self._dueling = own, config.dueling

    def call(self, pair: Any, step_type: Any = (), network_state: Any = ()) -> Any:
        return self.values(pair[self._own]), network_state

    def values(self, features: tf.Tensor) -> tf.Tensor:
        outputs = self.outputs(features)
        if not self._dueling:
            return outputs
        value, advantages = outputs[:, :1], outputs[:, 1:]
        return value + advantages - tf.reduce_mean(advantages, axis=1, keepdims=True)


class Dqn:
    def __init__(self, task: Task, config: DqnConfig, devices: Devices) -> None:
        self.rng = np.random.default_rng(task.config.seed)
        self._config, self._task = config, task
        self._actions, self._first = int(task.action_space.n), int(task.action_space.start)
        self._features, self._target_features = (
            Features(task.observations, config.encoder, normalize=False, name=name)
            for name in ("encoder", "target_encoder")
        )
        spec = (tf.TensorSpec((self._features.size,)),) * 2
        self._q, target = (
            _QNetwork(spec, own, self._actions, config) for own in (_ONLINE, _TARGET)
        )
        self._agent = (DdqnAgent if config.double else DqnAgent)(
            time_step.time_step_spec(spec),
            BoundedTensorSpec((), tf.int64, 0, self._actions - 1),
            self._q,
            optimizer=None,  # Only the agent's loss is used.
            target_q_network=target,
            gamma=1.0,  # Each transition's discount has it, once for each of its steps.
        )
        is_huber = config.loss == "huber"
        self._errors = (
            common.element_wise_huber_loss if is_huber else common.element_wise_squared_loss
        )
        trained = self._q.named_variables("q") | self._features.trained
        targets = target.named_variables("target") | self._target_features.trained
        blend(targets.values(), trained.values(), 1)
        self._learning_rate = tf.Variable(config.learning_rate, trainable=False)
        self._optimizer = Optimizer(
            "optimizer", trained, self._learning_rate, 1e-5, config.max_gradient_norm
        )
        # Until the first update, actors take uniform actions in place of an untrained network's.
        self._untrained = tf.Variable(1.0, trainable=False)
        self.weights = trained | targets | {"untrained": self._untrained}
        rate = {"learning_rate": self._learning_rate}
        self.training_state = self._optimizer.state | rate
        noise = tf.TensorSpec((None, 2), tf.float32, UNIFORM_NOISE)
        rank = tf.TensorSpec((None,), tf.float32, RANK)
        self.policy = OnnxPolicy(self._act, [*self._features.signature, noise, rank])
        self.updater = Updater(
            task.config, devices, self._update, loss_names=("q_loss",),
            trained=trained, set_by_chief=rate,
            after_update=lambda: blend(targets.values(), trained.values(), config.tau),
        )  # fmt: skip

    def train(self, coordinator: Coordinator, progress: Progress) -> Rounds:
        task, config = self._task, self._config

        def learn(batches: dict[str, Any], updates: int) -> tuple[dict[str, float], np.ndarray]:
            remaining = progress.remaining(task.config) if config.anneal_learning_rate else 1
            self._learning_rate.assign(config.learning_rate * remaining)
            return self.learn(batches, updates)

        loop = OffPolicyLoop(task.config, config, self, learn, coordinator, progress)
        return loop.run(
            lambda b: TransitionExtractor(b, task.observations, config.n_step, config.gamma)
        )

    def learn(self, batches: dict[str, Any], updates: int) -> tuple[dict[str, float], np.ndarray]:
        result = self.updater(batches, updates)
        self._untrained.assign(0.0)
        return result

    def _act(self, *inputs: tf.Tensor) -> dict[str, tf.Tensor]:
        *observation, noise, rank = inputs
        epsilon = tf.pow(self._config.epsilon, 1 + self._config.epsilon_exponent * rank)
        explores = noise[:, 0] > 1 - tf.maximum(epsilon, self._untrained)  # Never with no noise.
        uniform = tf.cast(tf.minimum(noise[:, 1] * self._actions, self._actions - 1), tf.int64)
        best = tf.argmax(self._q.values(self._features(observation)), axis=1)
        return {"action": tf.where(explores, uniform, best) + self._first}

    def _update(self, batch: Batch) -> tuple[tf.Tensor, tf.Tensor]:
        def step(*pair: tf.Tensor) -> Any:
            middle = tf.ones_like(batch["reward"], tf.int32)
            return time_step.TimeStep(middle, batch["reward"], batch["discount"], pair)

        following = observations_in(batch, "after")
        after = step(self._features(following), self._target_features(following))
        with tf.GradientTape() as tape:
            features = self._features(observations_in(batch, "before"))
            action = PolicyStep(batch["action"] - self._first)
            loss = self._agent.loss(
                Transition(step(features, features), action, after),
                td_errors_loss_fn=self._errors,
                weights=batch.get("weight"),
            )
        self._optimizer.descend(tape, loss.loss)
        return loss.loss[None], loss.extra.td_error


TRAINER = Dqn
