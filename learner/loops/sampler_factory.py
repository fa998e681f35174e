"""Makes the sampler that the `replay` section asks for, with hindsight and demonstrations."""

import contextlib
from collections.abc import Callable, Iterable

import numpy as np

from sluice_client.errors import ConfigError, Unavailable
from sluice_client.network import control
from sluice_client.network.shards import Shards
from sluice_client.reading.buffer_settings import episode_limit
from sluice_client.reading.decoding import Columns
from sluice_client.reading.sample_pool import SamplePool, WindowExtractor
from sluice_client.reading.shares import Shares
from sluice_client.reading.watched_table import ServerChanged
from sluice_client.transforms import Hindsight
from sluice_client.waiting import Wait
from sluice_client.wire.blocks import BlockFormat
from sluice_client.wire.state import ServerState
from sluice_client.wire.tables import TRAINING_TABLE
from sluice_core.config.schema import Config

from ..coordination.coordinator import Coordinator
from .buffer_sampler import BufferSampler, Sampler, labels
from .hindsight import HindsightExtractor
from .mixed_sampler import MixedSampler
from .transitions import TransitionExtractor


class SamplerFactory:
    """Opens samplers on replay as it is at the time. The training thread owns it.

    Args:
        config: The run's config.
        coordinator: The link to the servers.
        make_extractor: Makes the object that turns blocks of a format into examples.
        hindsight: The relabelling for every buffer, if there is any.
    """

    def __init__(
        self,
        config: Config,
        coordinator: Coordinator,
        make_extractor: Callable[[BlockFormat], WindowExtractor],
        hindsight: Hindsight | None,
    ) -> None:
        self._config = config
        self._coordinator = coordinator
        self._make_extractor = make_extractor
        self._hindsight = hindsight

    def blank_example(self) -> Columns:
        """Returns one example of zeros, which shows each column's dtype and shape."""
        block_format = self._coordinator.block_format
        extractor = self._make_extractor(block_format)
        own_labels = labels(prioritized=self._config.replay.prioritized)
        return SamplePool(block_format, extractor, own_labels).blank_batch()

    def open(self, batch_size: int, rng: np.random.Generator, *, is_offline: bool) -> Sampler:
        """Returns a sampler for the caller to close. It blocks until any demonstrations are there.

        Offline updates take only demonstrations if `training_table` is empty.

        Raises:
            ConfigError: The demonstrations are not steps of this environment.
            WaitTimeout: There are none after `connect_timeout_seconds`.
        """
        states = list(self._coordinator.servers.values())
        demonstrations = self._config.replay.demonstrations
        if demonstrations is None:
            return self._open_buffer(TRAINING_TABLE, states, batch_size, rng)
        share = demonstrations.share
        if is_offline and not self._coordinator.table_steps(TRAINING_TABLE):
            share = 1.0
        shares = Shares({TRAINING_TABLE: 1 - share, demonstrations.buffer: share})
        samplers = {}
        with contextlib.ExitStack() as on_failure:
            for buffer, size in zip(shares.buffers, shares.most_of(batch_size), strict=True):
                if buffer == TRAINING_TABLE:
                    samplers[buffer] = self._open_buffer(buffer, states, size, rng)
                else:
                    samplers[buffer] = self._await_demonstrations(buffer, size, rng)
                on_failure.callback(samplers[buffer].close)
            on_failure.pop_all()
        return MixedSampler(shares, samplers, batch_size)

    def _await_demonstrations(
        self, buffer: str, batch_size: int, rng: np.random.Generator
    ) -> Sampler:
        """Returns a sampler that has given an example, once the buffer has ended its warm-up."""
        coordinator = self._coordinator
        timeout_seconds = self._config.connect_timeout_seconds
        address = coordinator.shards.address
        needed = "demonstrations" if self._hindsight is None else "whole episodes of demonstrations"
        wait = Wait(
            f"the buffer {buffer} to hold {needed} (`sluice import-replay --buffer={buffer} "
            f"--server_address={address.split(',')[0]} --config=CONFIG --dataset=FILE`)",
            stop=coordinator.stop,
            timeout_seconds=timeout_seconds,
            quiet_seconds=0.5,
            advice="Import them with --run_dir before the run, or remove replay.demonstrations.",
        )
        with Shards(address.split(","), buffer, quiet=True) as shards:
            while True:
                states = control.await_shards(shards, timeout_seconds, coordinator.stop).values()
                sampler = self._try_demonstrations(buffer, states, batch_size, rng)
                if sampler is not None:
                    return sampler
                wait.pause(least_seconds=0.1)
                coordinator.refresh()

    def _try_demonstrations(
        self, buffer: str, states: Iterable[ServerState], batch_size: int, rng: np.random.Generator
    ) -> Sampler | None:
        filled = [state for state in states if state.block_format is not None]
        steps = sum(state.table_steps[buffer] for state in filled)
        if not steps or steps < filled[0].flow.warmup_steps:
            return None
        with contextlib.ExitStack() as on_failure:
            sampler = self._open_buffer(buffer, filled, batch_size, rng)
            on_failure.callback(sampler.close)
            with contextlib.suppress(Unavailable, ServerChanged):
                if sampler.take(batch_size) is not None:
                    on_failure.pop_all()
                    return sampler
        return None

    def _open_buffer(
        self, buffer: str, states: list[ServerState], batch_size: int, rng: np.random.Generator
    ) -> Sampler:
        """Opens a buffer whose shards are in these states, and know the format of their blocks."""
        block_format = states[0].block_format
        assert block_format is not None
        layout = self._coordinator.block_format.layout
        difference = layout.difference(block_format.layout, f"in {buffer}")
        if difference is not None:
            raise ConfigError(
                f"The buffer {buffer} does not hold this environment's steps: {difference}. Give "
                "replay.demonstrations another buffer, and fill that by `sluice import-replay`."
            )
        return BufferSampler(
            self._coordinator.shards.address,
            buffer,
            block_format,
            self._extractor(buffer, states, block_format, rng),
            batch_size=batch_size,
            prioritized=self._config.replay.prioritized,
            rng=rng,
        )

    def _extractor(
        self,
        buffer: str,
        states: list[ServerState],
        block_format: BlockFormat,
        rng: np.random.Generator,
    ) -> WindowExtractor:
        extractor = self._make_extractor(block_format)
        if self._hindsight is None:
            return extractor
        if not isinstance(extractor, TransitionExtractor):
            raise ConfigError(
                "replay.hindsight needs an agent that trains on transitions. Remove it, or change "
                "agent.type."
            )
        limit = episode_limit(states, buffer, needed_by="replay.hindsight")
        if buffer == TRAINING_TABLE:
            limit = limit._replace(key="env.max_episode_steps")
        return HindsightExtractor(extractor, self._hindsight, limit, buffer, rng)
