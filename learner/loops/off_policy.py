"""The loop of every off-policy agent: sample, update and publish, in pace with the actors."""

import logging
from collections.abc import Callable, Generator
from typing import Any

import numpy as np

from sluice_client.reading.sample_pool import KEY, RELATIVE_PROBABILITY, WindowExtractor
from sluice_client.waiting import Wait
from sluice_client.wire.blocks import BlockFormat
from sluice_client.wire.tables import TRAINING_TABLE
from sluice_core.config.schema import Config

from .. import targets
from ..coordination.coordinator import Coordinator
from ..progress.counters import Progress
from ..trainer import Trainer
from .pacing import Pace
from .rounds import OffPolicyConfig, RoundStream

_log = logging.getLogger("sluice")

Rounds = Generator[dict[str, float], None, None]
# From a round of batches, and how many of them to use, to metrics and each example's error.
Learn = Callable[[dict[str, Any], int], tuple[dict[str, float], np.ndarray]]


class OffPolicyLoop:
    def __init__(
        self,
        config: Config,
        agent: OffPolicyConfig,
        algorithm: Trainer,
        learn: Learn,
        coordinator: Coordinator,
        progress: Progress,
    ) -> None:
        self._config, self._agent, self._trainer, self._learn = config, agent, algorithm, learn
        self._coordinator, self._progress = coordinator, progress

    def run(self, cut: Callable[[BlockFormat], WindowExtractor]) -> Rounds:
        coordinator, progress, config = self._coordinator, self._progress, self._config
        # The journal is saved more often than the networks, so it may be further on.
        coordinator.count_new_steps()
        if 0 < config.learner.max_steps - progress.env_steps <= self._missing_steps():
            _log.warning("learner.max_steps ends within the warm-up, so nothing will be learnt.")
        while progress.remaining(config) > 0:
            coordinator.set_policy(self._trainer.policy.serialize())
            rng = np.random.default_rng(self._trainer.rng.integers(2**63))
            blocks, address = coordinator.blocks, coordinator.shards.address
            with RoundStream(address, blocks, cut(blocks), config, self._agent, rng) as stream:
                if progress.updates < config.learner.offline_updates:
                    yield from self._train_offline(stream)
                else:
                    coordinator.await_actors()
                    yield from self._train_with_actors(stream)

    def _train_offline(self, stream: RoundStream) -> Rounds:
        coordinator, wanted = self._coordinator, self._config.learner.offline_updates
        wait = None
        while self._progress.updates < wanted and coordinator.blocks == stream.blocks:
            if (batches := stream.next_round()) is not None:
                wait, due = None, min(wanted - self._progress.updates, stream.updates)
                yield from self._train(stream, batches, due)
            else:
                wait = wait or Wait(
                    "replay to hold steps for learner.offline_updates (`sluice import-replay`)",
                    stop=coordinator.stop,
                    timeout_seconds=self._config.connect_timeout_seconds,
                )
                wait.pause()
            coordinator.refresh()

    def _train_with_actors(self, stream: RoundStream) -> Rounds:
        """Returns at the run's end, or if a restarted server cuts other blocks."""
        coordinator, progress = self._coordinator, self._progress
        max_steps = self._config.learner.max_steps
        pace = Pace(self._agent.steps_per_update, stream.updates, max_steps)
        wait = None
        while coordinator.blocks == stream.blocks:
            new_steps = coordinator.count_new_steps()
            missing, actors = self._missing_steps(), coordinator.actors.values()
            pace.observe(progress, missing)
            # Steps in open blocks still count as missing, and must not be granted twice.
            if missing <= 0 or not any(actor.has_open_blocks for actor in actors):
                envs = sum(actor.envs for actor in actors)
                coordinator.grant(pace.grants(progress, coordinator.unused(), envs))
            due = pace.updates_due(progress)
            if due and (batches := stream.next_round()) is not None:
                wait = None
                yield from self._train(stream, batches, due)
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

    def _train(self, stream: RoundStream, batches: dict[str, Any], updates: int) -> Rounds:
        replay, progress, keys = self._config.replay, self._progress, batches.pop(KEY, None)
        self._coordinator.stopwatch.switch("training")
        if keys is not None:
            exponent = 1 - (1 - replay.importance_exponent) * progress.remaining(self._config)
            batches["weight"] = targets.importance_weights(
                batches.pop(RELATIVE_PROBABILITY).numpy(), exponent
            )
        metrics, errors = self._learn(batches, updates)
        progress.updates += updates
        progress.policy_version += 1
        yield metrics if keys is None else metrics | {"importance_exponent": exponent}
        if keys is not None:
            stream.prioritize(keys.numpy()[:updates], np.abs(errors))
        self._coordinator.set_policy(self._trainer.policy.serialize())
        self._coordinator.stopwatch.switch("waiting")

    def _missing_steps(self) -> int:
        needed = max(self._config.replay.warmup_steps, self._agent.batch_size)
        return needed - self._coordinator.table_steps(TRAINING_TABLE)
