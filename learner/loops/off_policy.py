"""The loop of every off-policy algorithm: grant steps, sample, update, and publish the policy.

It works in rounds. A round is up to `agent.updates_per_publish` updates, whose batches are sampled
together and trained on in one call. The actors collect all the while.
"""

import logging
from collections.abc import Callable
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
from ..trainer import Rounds, Trainer
from . import hindsight
from .pacing import Pace
from .rounds import OffPolicyConfig, RoundStream
from .sampler_factory import SamplerFactory

_log = logging.getLogger("sluice")

# Takes a round of batches, [updates, batch_size, ...], and how many of them to train on.
# Returns the losses and each example's error.
Learn = Callable[[dict[str, Any], int], tuple[dict[str, float], np.ndarray]]


class OffPolicyLoop:
    """Feeds an off-policy algorithm from replay, in pace with the actors.

    Args:
        config: The run's config.
        agent_config: Its `agent` section.
        trainer: Has the policy to publish, and the random generator that sampling is seeded from.
        learn: Makes a round's gradient updates.
        coordinator: The link to the servers and the actors.
        progress: The run's counters, which the loop advances.
    """

    def __init__(
        self,
        config: Config,
        agent_config: OffPolicyConfig,
        trainer: Trainer,
        learn: Learn,
        coordinator: Coordinator,
        progress: Progress,
    ) -> None:
        self._config = config
        self._agent_config = agent_config
        self._trainer = trainer
        self._learn = learn
        self._coordinator = coordinator
        self._progress = progress
        self._stream_format: BlockFormat | None = None  # The blocks that the latest stream reads.

    def run(self, make_extractor: Callable[[BlockFormat], WindowExtractor]) -> Rounds:
        """Trains to the run's end: first any offline updates, and then with the actors.

        It blocks while it waits for steps, and raises what `Coordinator.refresh` does.

        Args:
            make_extractor: Makes the object that turns blocks of a format into examples.
        """
        coordinator = self._coordinator
        progress = self._progress
        # The journal is saved more often than the networks, so it may be further on.
        coordinator.count_new_steps()
        steps_left = self._config.learner.max_steps - progress.env_steps
        if 0 < steps_left <= self._missing_steps():
            _log.warning("learner.max_steps ends within the warm-up, so nothing will be learnt.")
        with hindsight.opened(self._config) as relabelling:
            samplers = SamplerFactory(self._config, coordinator, make_extractor, relabelling)
            # Each phase has its own stream, and so does a restarted server that cuts other blocks.
            while progress.remaining(self._config) > 0:
                coordinator.set_policy(self._trainer.policy.serialize())
                is_offline = progress.updates < self._config.learner.offline_updates
                with self._open_stream(samplers, is_offline=is_offline) as stream:
                    if is_offline:
                        yield from self._train_offline(stream)
                    else:
                        coordinator.await_actors()
                        yield from self._train_with_actors(stream)

    def _train_with_actors(self, stream: RoundStream) -> Rounds:
        """Trains in step with the actors until the run ends, or needs another stream."""
        coordinator = self._coordinator
        progress = self._progress
        max_steps = self._config.learner.max_steps
        pace = Pace(self._agent_config.steps_per_update, stream.updates_per_round, max_steps)
        wait = None  # Set while the learner is idle.
        while self._is_current(stream):
            new_steps = coordinator.count_new_steps()
            self._grant_steps(pace)
            updates = pace.updates_due(progress)
            if updates:
                batches = stream.next_round()
                if batches is None:
                    pace.cancel_due_updates()
                else:
                    wait = None
                    yield from self._train_round(stream, batches, updates)
            elif progress.env_steps >= max_steps:
                return
            else:
                if new_steps or wait is None:
                    yield {}  # Metrics and checkpoints fall due by steps, in the warm-up too.
                    wait = Wait("actors to send steps", stop=coordinator.stop, quiet_seconds=15.0)
                wait.pause()
            coordinator.refresh()

    def _train_round(self, stream: RoundStream, batches: dict[str, Any], updates: int) -> Rounds:
        """Makes the updates, yields their losses, and then hands the new policy to the actors."""
        progress = self._progress
        self._coordinator.stopwatch.switch("training")
        keys = batches.pop(KEY, None)  # Only prioritized replay has them.
        schedules = {}
        if keys is not None:
            exponent = self._importance_exponent()
            relative_probabilities = batches.pop(RELATIVE_PROBABILITY).numpy()
            batches["weight"] = targets.importance_weights(relative_probabilities, exponent)
            schedules["importance_exponent"] = exponent

        losses, errors = self._learn(batches, updates)
        progress.updates += updates
        progress.policy_version += 1
        # The caller checks here that the losses and weights are finite, before anything is sent.
        yield losses | schedules

        if keys is not None:
            stream.update_priorities(keys.numpy()[:updates], np.abs(errors))
        self._coordinator.set_policy(self._trainer.policy.serialize())
        self._coordinator.stopwatch.switch("waiting")

    def _train_offline(self, stream: RoundStream) -> Rounds:
        """Makes `learner.offline_updates` on what replay holds, and grants the actors nothing."""
        coordinator = self._coordinator
        progress = self._progress
        offline_updates = self._config.learner.offline_updates
        wait = None  # Set while replay has nothing to sample.
        while progress.updates < offline_updates and self._is_current(stream):
            batches = stream.next_round()
            if batches is None:
                wait = wait or Wait(
                    "replay to hold steps for learner.offline_updates (`sluice import-replay`)",
                    stop=coordinator.stop,
                    timeout_seconds=self._config.connect_timeout_seconds,
                )
                wait.pause()
            else:
                wait = None
                updates = min(offline_updates - progress.updates, stream.updates_per_round)
                yield from self._train_round(stream, batches, updates)
            coordinator.refresh()

    def _grant_steps(self, pace: Pace) -> None:
        """Brings the pace up to date, and allows the actors the steps that it has room for."""
        missing_steps = self._missing_steps()
        pace.observe(self._progress, missing_steps)
        actors = self._coordinator.actors.values()
        if missing_steps > 0 and any(actor.has_unavailable_rows for actor in actors):
            return  # Steps in open blocks still count as missing, and must not be granted twice.
        envs = sum(actor.envs for actor in actors)
        unused_steps = self._coordinator.unused_steps()
        self._coordinator.allow_steps(pace.allowances(self._progress, unused_steps, envs))

    def _open_stream(self, samplers: SamplerFactory, *, is_offline: bool) -> RoundStream:
        """Blocks until there are demonstrations to sample, if the config names any."""
        rng = np.random.default_rng(self._trainer.rng.integers(2**63))
        self._stream_format = self._coordinator.block_format
        blank_example = samplers.blank_example()
        sampler = samplers.open(self._agent_config.batch_size, rng, is_offline=is_offline)
        return RoundStream(sampler, blank_example, self._agent_config)

    def _is_current(self, stream: RoundStream) -> bool:
        """Whether the latest stream can still read what replay holds."""
        return self._coordinator.block_format == self._stream_format and not stream.is_stale

    def _missing_steps(self) -> int:
        """How many more steps replay must hold to end the warm-up. It is 0 or less after that."""
        needed = max(self._config.replay.warmup_steps, self._agent_config.batch_size)
        return needed - self._coordinator.table_steps(TRAINING_TABLE)

    def _importance_exponent(self) -> float:
        """Returns the power to which importance weights are raised at this point of the run.

        It rises evenly from `replay.importance_exponent` to 1.
        """
        initial = self._config.replay.importance_exponent
        return 1 - (1 - initial) * self._progress.remaining(self._config)
