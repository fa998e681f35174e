"""Trains one-step Q-learning, with no target network.

For a transition (s, a, r, s') whose discount d is gamma, or 0 after a termination:

    loss = (r + d * max Q(s', .) - Q(s, a)) ** 2
"""

import numpy as np
import tensorflow as tf
from sluice_core.algorithms.q_learning import QLearningConfig

from sluice_client.wire.blocks import BlockFormat
from sluice_core.envs.task import Task
from sluice_core.policies.policy import GUMBEL_NOISE

from ..coordination.coordinator import Coordinator
from ..loops.off_policy import OffPolicyLoop
from ..loops.transitions import TransitionExtractor, observations_in
from ..networks.features import Features
from ..networks.onnx_policy import OnnxPolicy
from ..networks.optimizers import Optimizer
from ..networks.perceptrons import Perceptron
from ..progress.counters import Progress
from ..trainer import MultiDeviceTrainer, Rounds
from ..updates.devices import Devices
from ..updates.updater import Batch, Updater


class QLearningTrainer:
    """The `Trainer` of `agent.type: q_learning`."""

    def __init__(self, task: Task, config: QLearningConfig, devices: Devices) -> None:
        self._task = task
        self._config = config
        action_count = int(task.action_space.n)
        self._features = Features(task.observations, config, normalize=False)
        self._network = Perceptron(tf.TensorSpec((self._features.size,)), action_count, config)

        # Checkpoints hold `weights`, `training_state` and the state of `rng`.
        self.weights = self._network.named_variables("q") | self._features.encoder_weights
        self._optimizer = Optimizer("optimizer", self.weights, config.learning_rate)
        self.training_state = self._optimizer.state
        self.rng = np.random.default_rng(task.config.seed)

        # Actors feed the policy the noise that its spec names. Evaluation feeds it zeros.
        noise_spec = tf.TensorSpec((None, action_count), tf.float32, GUMBEL_NOISE)
        self.policy = OnnxPolicy(self._act, [*self._features.signature, noise_spec])
        self.updater = Updater(
            task.config, devices, self._update, loss_names=("q_loss",), trained=self.weights
        )

    def train(self, coordinator: Coordinator, progress: Progress) -> Rounds:
        """Trains on transitions from replay until the run ends."""
        task = self._task

        def transitions(blocks: BlockFormat) -> TransitionExtractor:
            return TransitionExtractor(blocks, task.observations, 1, self._config.gamma)

        loop = OffPolicyLoop(task.config, self._config, self, self.updater, coordinator, progress)
        return loop.run(transitions)

    def _q_values(self, observation: list[tf.Tensor]) -> tf.Tensor:
        return self._network.outputs(self._features(observation))

    def _act(self, *inputs: tf.Tensor) -> dict[str, tf.Tensor]:
        """Samples from the softmax of the Q-values, by the Gumbel-max trick."""
        *observation, noise = inputs
        logits = self._q_values(observation) / self._config.temperature
        return {"action": tf.argmax(logits + noise, axis=1)}

    def _update(self, batch: Batch) -> tuple[tf.Tensor, tf.Tensor]:
        """One gradient step. Returns one value for each of `loss_names`, and the TD errors."""
        next_value = tf.reduce_max(self._q_values(observations_in(batch, "after")), axis=1)
        target = batch["reward"] + batch["discount"] * next_value
        with tf.GradientTape() as tape:
            q_values = self._q_values(observations_in(batch, "before"))
            td_error = target - tf.gather(q_values, batch["action"], batch_dims=1)
            loss = tf.nn.compute_average_loss(tf.square(td_error))
        self._optimizer.minimize(tape, loss)
        return tf.stack([loss]), td_error


TRAINER: type[MultiDeviceTrainer] = QLearningTrainer
