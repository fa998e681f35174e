"""Trains a user's own TF-Agents agent, by handing trajectories from replay to its `train`.

An on-policy agent trains on one rollout at a time: the steps that the actors took with one version
of its policy.
"""

from typing import Any

import numpy as np
import tensorflow as tf
from tf_agents.trajectories import Trajectory

from sluice_client.errors import ConfigError
from sluice_client.reading.trajectories import TrajectoryExtractor
from sluice_client.wire.blocks import BlockFormat
from sluice_core.algorithms.custom import CustomConfig
from sluice_core.envs.task import Task
from sluice_core.policies import user_agent
from sluice_core.spaces import leaves

from ..coordination.coordinator import Coordinator
from ..loops import on_policy
from ..loops.off_policy import OffPolicyLoop
from ..networks.layers import Variables
from ..progress.counters import Progress
from ..trainer import Diverged, Rounds, Trainer
from ..updates.devices import Devices
from ..updates.updater import Batch, RoundResult, nth_batch
from .custom_policy import CustomPolicy


class CustomTrainer:
    """The `Trainer` of `agent.type: custom`. It uses one device."""

    def __init__(self, task: Task, config: CustomConfig, devices: Devices) -> None:
        """Calls the user's factory, and traces the agent's `train`.

        Raises:
            ConfigError: If the factory is unfit, or replay's sequences are too short for the agent.
        """
        self.rng = np.random.default_rng(task.config.seed)
        self._task = task
        self._config = config
        self._custom_agent = user_agent.build(
            config.factory, config.kwargs, task.observations, task.action_space
        )
        longest = task.config.replay.sequence_length
        self._sequence_length = self._custom_agent.train_sequence_length or longest
        if self._sequence_length > longest:
            raise ConfigError(
                f"The agent trains on sequences of {self._sequence_length}, but "
                f"replay.sequence_length is {longest}. Raise it."
            )
        self.policy = CustomPolicy(self._custom_agent, task)
        self._traced_update = self._trace_update()
        self._traced_nth_update = self._trace_nth_update()
        # Which of a user's variables are an optimizer's is not known, so all count as weights.
        self.weights = self._find_variables()
        self.training_state: Variables = {}

    def train(self, coordinator: Coordinator, progress: Progress) -> Rounds:
        """Trains until the run ends, on rollouts if the agent is on-policy. See `Trainer.train`."""
        run_config = self._task.config
        if self._config.rollout_steps is None:
            loop = OffPolicyLoop(run_config, self._config, self, self.learn, coordinator, progress)
            yield from loop.run(self._extractor)
            return
        for rollout in on_policy.rollouts(coordinator, progress, run_config, self.policy):
            sequences = self._sequences_of(rollout, progress.policy_version)
            updates = 1 if len(sequences["reward"]) else 0
            metrics: dict[str, float] = {}
            if updates:
                one_batch = {name: column[None] for name, column in sequences.items()}
                metrics, _ = self.learn(one_batch, updates)
            rollout.count_into(progress, updates)
            yield metrics

    def learn(self, batches: dict[str, Any], updates: int) -> RoundResult:
        """Calls the agent's `train` on each of the first `updates` batches of sequences.

        Raises:
            Diverged: If the agent's own check finds that its loss is not finite.
        """
        tensors = {name: tf.convert_to_tensor(column) for name, column in batches.items()}
        losses = []
        try:
            for index in range(updates):
                losses.append(self._traced_nth_update(tensors, tf.constant(index)))
        except tf.errors.InvalidArgumentError as error:
            if "inf or nan" in error.message.lower() or "NaN" in error.message:
                raise Diverged("a loss") from None
            raise
        return RoundResult({"loss": float(np.mean(losses))}, errors=np.zeros(0))

    def _extractor(self, block_format: BlockFormat, stride: int = 1) -> TrajectoryExtractor:
        return TrajectoryExtractor(block_format, self._sequence_length, stride)

    def _sequences_of(
        self, rollout: on_policy.Rollout, policy_version: int
    ) -> dict[str, np.ndarray]:
        """The rollout's sequences whose last action came from the given version of the policy."""
        # TF-Agents does not train on a sequence's last step, so that one begins the next.
        extractor = self._extractor(rollout.block_format, stride=max(self._sequence_length - 1, 1))
        starts = extractor.starts(rollout.rows)
        versions = rollout.rows["policy_version"][starts + self._sequence_length]
        return extractor.gather(rollout.rows, starts[versions == policy_version])

    def _trace_update(self) -> Any:
        """`_update` as a concrete function. Tracing it makes the agent's optimizers' variables."""
        task = self._task
        # A rollout is one batch, and the number of sequences in it varies.
        batch_size = None if self._config.rollout_steps else self._config.batch_size
        # The fields of a sequence do not depend on the blocks' sizes.
        any_blocks = BlockFormat(task.layout, context=0, length=0, frame_stack=task.env.frame_stack)
        signature = {}
        for field in self._extractor(any_blocks).fields:
            shape = (batch_size, self._sequence_length, *field.shape)
            signature[field.name] = tf.TensorSpec(shape, field.dtype)
        use_xla = bool(task.config.learner.compile)
        with tf.summary.record_if(False):
            function = tf.function(self._update, jit_compile=use_xla, autograph=False)
            return function.get_concrete_function(signature)

    def _trace_nth_update(self) -> Any:
        """A concrete function that takes many batches and an index, and updates on that batch.

        It picks the batch on the device where they are. That is kept out of `_update`, which XLA
        would compile anew for each index.
        """
        (batch_signature,), _ = self._traced_update.structured_input_signature
        signature = {
            name: tf.TensorSpec((None, *spec.shape), spec.dtype)
            for name, spec in batch_signature.items()
        }

        def nth_update(batches: Batch, index: tf.Tensor) -> tf.Tensor:
            return self._traced_update(nth_batch(batches, index))

        function = tf.function(nth_update, autograph=False)
        return function.get_concrete_function(signature, tf.TensorSpec((), tf.int32))

    def _find_variables(self) -> Variables:
        """The policies' variables, and then all others that an update touches, by number.

        They are numbered in the order in which tracing captured them, which is the same in each
        run.
        """
        by_handle = {id(variable.handle): variable for variable in self._traced_update.variables}
        variables = user_agent.policy_variables(self._custom_agent)
        for handle in self._traced_update.captured_inputs:
            if id(handle) in by_handle:
                variables.append(by_handle[id(handle)])
        distinct = user_agent.without_repeats(variables)
        return {f"variable/{index}": variable for index, variable in enumerate(distinct)}

    def _update(self, batch: Batch) -> tf.Tensor:
        """Gives the agent one batch as a `Trajectory`, and returns its loss."""
        observation_leaves = self._task.observations
        observation = [
            tf.cast(batch[leaf.field.name], leaves.input_dtype(leaf.field.dtype))
            for leaf in observation_leaves
        ]
        info_spec = self._custom_agent.collect_policy.info_spec
        info = [batch[f"policy_info/{index}"] for index in range(len(tf.nest.flatten(info_spec)))]
        trajectory = Trajectory(
            step_type=batch["step_type"],
            observation=leaves.nest(observation_leaves, observation),
            action=batch["action"] - user_agent.first_action(self._task.action_space),
            policy_info=tf.nest.pack_sequence_as(info_spec, info),
            next_step_type=batch["next_step_type"],
            reward=batch["reward"],
            discount=batch["discount"],
        )
        return self._custom_agent.train(trajectory).loss


TRAINER: type[Trainer] = CustomTrainer
