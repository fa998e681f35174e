"""A user's own TF-Agents agent, trained by its own `train`."""

import math
from typing import Any

import numpy as np
import tensorflow as tf
from tf_agents.trajectories import StepType, Trajectory, time_step

from sluice_client.errors import ConfigError
from sluice_client.reading.trajectories import TrajectoryExtractor
from sluice_client.wire.blocks import BlockFormat
from sluice_core.algorithms.custom import CustomConfig
from sluice_core.envs.task import Task
from sluice_core.policies import user_agent
from sluice_core.policies.policy import NEXT_STATE, STATE
from sluice_core.spaces import leaves as spaces

from ..coordination.coordinator import Coordinator
from ..loops import on_policy
from ..loops.off_policy import OffPolicyLoop, Rounds
from ..networks import features
from ..networks.layers import Variables
from ..progress.counters import Progress
from ..trainer import Diverged
from ..updates.devices import Devices


class _Policy:
    """Actors get the agent's variables. Export gets `act`, with any state as one vector."""

    def __init__(self, agent: Any, task: Task) -> None:
        self._agent, self._task = agent, task
        self._state_specs = tf.nest.flatten(agent.policy.policy_state_spec)
        self._sizes = [math.prod(spec.shape) for spec in self._state_specs]
        self.inputs = features.signature(task.observations)
        if self._sizes:
            self.inputs.append(tf.TensorSpec((None, sum(self._sizes)), tf.float32, STATE))

    def serialize(self) -> bytes:
        return user_agent.serialize(self._agent)

    def act(self, *inputs: tf.Tensor) -> dict[str, tf.Tensor]:
        leaves, policy, count = self._task.observations, self._agent.policy, tf.shape(inputs[0])[0]
        parts = tf.split(inputs[-1], self._sizes, axis=1) if self._sizes else []
        state = [
            tf.cast(tf.reshape(part, (-1, *spec.shape)), spec.dtype)
            for part, spec in zip(parts, self._state_specs, strict=True)
        ]
        now = time_step.TimeStep(
            tf.fill([count], StepType.MID), tf.zeros(count), tf.ones(count),
            spaces.nest(leaves, inputs[: len(leaves)]),
        )  # fmt: skip
        step = policy.action(now, tf.nest.pack_sequence_as(policy.policy_state_spec, state))
        outputs = {"action": step.action + user_agent.first_action(self._task.action_space)}
        if self._sizes:
            flat = zip(tf.nest.flatten(step.state), self._sizes, strict=True)
            parts = [tf.cast(tf.reshape(part, (-1, size)), tf.float32) for part, size in flat]
            outputs[NEXT_STATE] = tf.concat(parts, axis=1)
        return outputs


class Custom:
    def __init__(self, task: Task, config: CustomConfig, devices: Devices) -> None:
        self.rng = np.random.default_rng(task.config.seed)
        self._config, self._task = config, task
        self._agent = user_agent.build(
            config.factory, config.kwargs, task.observations, task.action_space
        )
        self._length = self._agent.train_sequence_length or task.config.replay.sequence_length
        if self._length > task.config.replay.sequence_length:
            raise ConfigError(
                f"The agent trains on sequences of {self._length}, but replay.sequence_length is "
                f"{task.config.replay.sequence_length}. Raise it."
            )
        self.policy = _Policy(self._agent, task)
        outer = (None if config.rollout_steps else config.batch_size, self._length)
        fields = self._cut(BlockFormat(task.layout, 0, 0, task.env.frame_stack)).fields
        signature = {f.name: tf.TensorSpec((*outer, *f.shape), f.dtype) for f in fields}
        compiled = bool(task.config.learner.compile)
        with tf.summary.record_if(False):
            function = tf.function(self._update, jit_compile=compiled, autograph=False)
            self._step = function.get_concrete_function(signature)
        # Tracing made the optimizers' variables. The order of capture is the same in each run.
        by_handle = {id(variable.handle): variable for variable in self._step.variables}
        found = user_agent.policy_variables(self._agent)
        found += [by_handle[id(h)] for h in self._step.captured_inputs if id(h) in by_handle]
        variables = {id(variable): variable for variable in found}.values()
        self.weights = {f"variable/{place}": variable for place, variable in enumerate(variables)}
        self.training_state: Variables = {}

    def train(self, coordinator: Coordinator, progress: Progress) -> Rounds:
        run = self._task.config
        if self._config.rollout_steps is None:
            loop = OffPolicyLoop(run, self._config, self, self.learn, coordinator, progress)
            yield from loop.run(self._cut)
            return
        for rollout in on_policy.rollouts(coordinator, progress, run, self.policy):
            # TF-Agents does not train on a sequence's last step, so that one begins the next.
            cut = self._cut(rollout.blocks, stride=max(self._length - 1, 1))
            starts = cut.starts(rollout.rows)
            versions = rollout.rows["policy_version"][starts + self._length]
            current = versions == progress.policy_version
            sequences = cut.gather(rollout.rows, starts[current])
            updates = min(len(sequences["reward"]), 1)
            metrics = updates and self.learn({k: v[None] for k, v in sequences.items()}, 1)[0]
            rollout.count_into(progress, updates)
            yield metrics or {}

    def learn(self, batches: dict[str, Any], updates: int) -> tuple[dict[str, float], np.ndarray]:
        arrays = {name: np.asarray(column) for name, column in batches.items()}
        try:
            losses = [
                self._step({name: tf.constant(array[index]) for name, array in arrays.items()})
                for index in range(updates)
            ]
        except tf.errors.InvalidArgumentError as error:
            if "inf or nan" not in error.message.lower() and "NaN" not in error.message:
                raise
            raise Diverged("a loss") from None
        return {"loss": float(np.mean(losses))}, np.zeros(0)

    def _cut(self, blocks: BlockFormat, stride: int = 1) -> TrajectoryExtractor:
        return TrajectoryExtractor(blocks, self._length, stride)

    def _update(self, batch: dict[str, tf.Tensor]) -> tf.Tensor:
        leaves, info_spec = self._task.observations, self._agent.collect_policy.info_spec
        seen = [tf.cast(batch[f.field.name], spaces.input_dtype(f.field.dtype)) for f in leaves]
        info = [batch[f"policy_info/{i}"] for i in range(len(tf.nest.flatten(info_spec)))]
        trajectory = Trajectory(
            observation=spaces.nest(leaves, seen),
            action=batch["action"] - user_agent.first_action(self._task.action_space),
            policy_info=tf.nest.pack_sequence_as(info_spec, info),
            **{name: batch[name] for name in ("step_type", "next_step_type", "reward", "discount")},
        )
        return self._agent.train(trajectory).loss


TRAINER = Custom
