"""Soft actor-critic, on `SacAgent`."""

import logging
import math
from collections.abc import Generator
from typing import Any

import numpy as np
import tensorflow as tf
from tf_agents.agents.sac.sac_agent import SacAgent
from tf_agents.specs import BoundedTensorSpec
from tf_agents.trajectories import PolicyStep, Transition, time_step

from sluice_core.blocks import TRAINING_TABLE
from sluice_core.config import SacConfig
from sluice_core.environments import Task
from sluice_core.policy import NORMAL_NOISE
from sluice_core.waiting import Wait

from . import networks
from .algorithm import Diverged, Progress
from .coordinator import Coordinator
from .features import Features
from .networks import Perceptron, ValueNetwork
from .onnx_policy import OnnxPolicy
from .pacing import Pace
from .transitions import TransitionStream

_log = logging.getLogger("sluice")

_LOSSES = ("critic_loss", "actor_loss", "temperature_loss")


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


class _Agent(SacAgent):
    """Draws its noise from a generator whose state, unlike TensorFlow's own, can be saved."""

    noise: tf.random.Generator

    def _actions_and_log_probs(self, time_steps: Any, training: bool = False) -> Any:
        features = time_steps.observation
        noise = self.noise.normal((features.shape[0], *self.action_spec.shape))
        return self._actor_network.sample(features, noise)


class Sac:
    def __init__(self, task: Task, config: SacConfig) -> None:
        self.rng = np.random.default_rng(task.config.seed)
        self._config, self._run = config, task.config
        self._features = Features(task.observations, normalize=False)
        space = task.action_space
        low, high = (bound.astype(np.float64).ravel() for bound in (space.low, space.high))
        self._middle = ((high + low) / 2).astype(np.float32)
        self._reach = ((high - low) / 2).astype(np.float32)
        self._action_shape, size = space.shape, len(low)
        spec, action_spec = (
            tf.TensorSpec((self._features.size,)),
            BoundedTensorSpec((size,), tf.float32, -1, 1),
        )
        self._actor = _Actor(spec, 2 * size, config)
        names = ("critic_1", "critic_2", "target_1", "target_2")
        critics = {name: ValueNetwork((spec, action_spec), 1, config) for name in names}
        optimizers = [networks.adam(config.learning_rate, epsilon=1e-8) for _ in range(3)]
        self._agent = _Agent(
            time_step.time_step_spec(spec), action_spec, critics["critic_1"], self._actor,
            *optimizers,
            critic_network_2=critics["critic_2"],
            target_critic_network=critics["target_1"],
            target_critic_network_2=critics["target_2"],
            target_update_tau=config.tau,
            gamma=1.0,  # Each transition's discount has it, once for each of its steps.
            initial_log_alpha=math.log(config.initial_temperature),
            target_entropy=-size if config.target_entropy is None else config.target_entropy,
        )  # fmt: skip
        self._agent.noise = tf.random.Generator.from_seed(task.config.seed, alg="philox")
        self._agent.initialize()
        named = {name: critic.named_variables(name) for name, critic in critics.items()}
        trained = {
            "actor": self._actor.named_variables("actor"),
            "critic": named["critic_1"] | named["critic_2"],
            "temperature": {"log_temperature": self._agent._log_alpha},
        }
        self.weights = named["target_1"] | named["target_2"]
        self.training_state = {"noise": self._agent.noise.state}
        for (name, variables), optimizer in zip(trained.items(), optimizers, strict=True):
            self.weights |= variables
            self.training_state |= networks.optimizer_variables(
                f"{name}_optimizer", optimizer, variables
            )
        # Until the first update, actors take uniform actions in place of an untrained network's.
        self._untrained = self.weights["untrained"] = tf.Variable(1.0, trainable=False)
        noise_spec = tf.TensorSpec((None, size), tf.float32, NORMAL_NOISE)
        self.policy = OnnxPolicy(self._act, [*self._features.signature, noise_spec])
        compiled = task.config.learner.compile
        if compiled is None:
            products = [*trained["actor"].values(), *trained["critic"].values()]
            compiled = networks.worth_compiling(config.batch_size, products)
        self._fit = tf.function(self._fit_batches, jit_compile=compiled, autograph=False)

    def train(
        self, coordinator: Coordinator, progress: Progress
    ) -> Generator[dict[str, float], None, None]:
        max_steps = self._run.learner.max_steps
        # The journal is saved more often than the networks, so it may be further on.
        progress.env_steps += max(coordinator.server.total_steps - progress.server_steps, 0)
        progress.server_steps = coordinator.server.total_steps
        if progress.env_steps >= max_steps:
            return
        if max_steps <= self._missing_steps(coordinator) + progress.env_steps:
            _log.warning("learner.max_steps ends within the warm-up, so nothing will be learnt.")
        coordinator.set_policy(self.policy.serialize())
        coordinator.await_actors()
        while progress.env_steps < max_steps:
            address, rng = (
                coordinator.connection.address,
                np.random.default_rng(self.rng.integers(2**63)),
            )
            with TransitionStream(
                address, coordinator.blocks, self._features, self._config, rng
            ) as stream:
                yield from self._train_on(stream, coordinator, progress)

    def _train_on(
        self, stream: TransitionStream, coordinator: Coordinator, progress: Progress
    ) -> Generator[dict[str, float], None, None]:
        """Returns at the run's end, or if a restarted server cuts other blocks."""
        max_steps = self._run.learner.max_steps
        pace = Pace(self._config.steps_per_update, stream.updates, max_steps)
        wait = None
        while coordinator.blocks == stream.blocks:
            new_steps = coordinator.take_new_steps()
            progress.env_steps += new_steps
            progress.server_steps = coordinator.server.total_steps
            missing, actors = self._missing_steps(coordinator), coordinator.actors.values()
            pace.observe(progress, missing)
            # Steps in open blocks still count as missing, and must not be granted twice.
            if missing <= 0 or not any(actor.uncut for actor in actors):
                envs = sum(actor.envs for actor in actors)
                coordinator.grant(pace.grants(progress, coordinator.unused(), envs))
            due = pace.updates_due(progress)
            if due and (batches := stream.next_round()) is not None:
                metrics, wait = self.learn(batches, due), None
                progress.updates += due
                progress.policy_version += 1
                yield metrics
                coordinator.set_policy(self.policy.serialize())
            elif due:
                pace.forgive()
            elif progress.env_steps >= max_steps:
                return
            else:
                if new_steps or wait is None:
                    yield {}
                    wait = Wait("actors to send steps", stop=coordinator.stop, quiet_seconds=15.0)
                wait.pause()
            coordinator.refresh()

    def learn(self, batches: dict[str, tf.Tensor], updates: int) -> dict[str, float]:
        """Trains on the first `updates` of a round of batches."""
        try:
            with tf.summary.record_if(
                False
            ):  # The agent writes summaries, which XLA cannot compile.
                losses = self._fit(batches, tf.constant(updates, tf.float32)).numpy().tolist()
        except tf.errors.InvalidArgumentError as error:
            if "loss is inf or nan" not in error.message:  # The agent's check, which XLA drops.
                raise
            raise Diverged("a loss") from None
        self._untrained.assign(0.0)
        temperature = float(np.exp(self._agent._log_alpha.numpy()))
        return dict(zip(_LOSSES, losses, strict=True)) | {"temperature": temperature}

    def _missing_steps(self, coordinator: Coordinator) -> int:
        needed = max(self._run.replay.warmup_steps, self._config.batch_size)
        return needed - coordinator.server.table_steps[TRAINING_TABLE]

    def _act(self, *inputs: tf.Tensor) -> dict[str, tf.Tensor]:
        learnt = self._actor.sample(self._features(inputs[:-1]), inputs[-1])[0]
        uniform = tf.math.erf(inputs[-1] / math.sqrt(2))
        action = self._untrained * uniform + (1 - self._untrained) * learnt
        return {
            "action": tf.reshape(self._middle + self._reach * action, (-1, *self._action_shape))
        }

    def _fit_batches(self, batches: dict[str, tf.Tensor], updates: tf.Tensor) -> tf.Tensor:
        def update(index: tf.Tensor) -> tf.Tensor:
            return self._update({name: column[index] for name, column in batches.items()})

        return networks.mean_of_updates(update, updates, len(_LOSSES))

    def _update(self, batch: dict[str, tf.Tensor]) -> tf.Tensor:
        parts = range(len(self._features.signature))
        middle = tf.ones_like(batch["reward"], tf.int32)
        before, after = (
            time_step.TimeStep(middle, batch["reward"], batch["discount"],
                               self._features([batch[f"{prefix}/{i}"] for i in parts]))
            for prefix in ("before", "after")
        )  # fmt: skip
        flat = tf.reshape(batch["action"], (-1, len(self._reach)))
        action = tf.math.divide_no_nan(flat - self._middle, self._reach)
        return tf.stack(self._agent.train(Transition(before, PolicyStep(action), after)).extra)
