"""Samples an off-policy algorithm's batches from replay, a round of them at a time.

A round is the run of updates between two publications of the policy. Its batches cross into
TensorFlow together, because each crossing costs a millisecond.
"""

import threading
from collections.abc import Iterator
from typing import Protocol, Self

import numpy as np
import tensorflow as tf

from sluice_client.errors import Unavailable
from sluice_client.network.shards import Shards
from sluice_client.reading.decoding import Columns
from sluice_client.reading.distributions import Distribution, Prioritized, Uniform
from sluice_client.reading.priority_client import PriorityClient
from sluice_client.reading.random_windows import RandomWindows, Selection
from sluice_client.reading.sample_pool import (
    KEY,
    RELATIVE_PROBABILITY,
    SamplePool,
    WindowExtractor,
)
from sluice_client.reading.watched_table import ServerChanged, WatchedTable
from sluice_client.reading.window_reader import WindowReader
from sluice_client.wire.blocks import BlockFormat
from sluice_client.wire.tables import TRAINING_TABLE
from sluice_core.config.schema import Config
from sluice_core.tf_data import from_batches, group_size, prefetched

_MOST_ROUND_BYTES = 64 << 20


class OffPolicyConfig(Protocol):
    """The `agent` keys that an algorithm must have to use the off-policy loop."""

    @property
    def batch_size(self) -> int:
        """The examples in one update."""

    @property
    def steps_per_update(self) -> float:
        """How many environment steps are collected for each update."""

    @property
    def updates_per_publish(self) -> int:
        """How many updates are made before the policy is published again."""


class RoundStream:
    """Keeps the next round of batches ready on the device while the learner trains.

    The training thread calls its methods. A thread of `tf.data` owns the reader, and samples one
    round ahead. It has connections of its own, and closing them ends a call that is under way.

    Attributes:
        block_format: The format of the blocks that it can read.
        updates_per_round: `agent.updates_per_publish`, or fewer if the batches are very large.
    """

    def __init__(
        self,
        address: str,
        block_format: BlockFormat,
        extractor: WindowExtractor,
        config: Config,
        agent_config: OffPolicyConfig,
        rng: np.random.Generator,
    ) -> None:
        self.block_format = block_format
        self._batch_size = agent_config.batch_size
        # It is quiet, since the coordinator reports the shards that are down.
        self._shards = Shards(address.split(","), quiet=True)
        table = WatchedTable(
            self._shards, TRAINING_TABLE, lambda state: state.block_format == block_format
        )
        self._priorities = PriorityClient(self._shards)
        distribution: Distribution = Uniform()
        labels: tuple[str, ...] = ()
        if config.replay.prioritized:
            distribution = Prioritized(self._priorities, block_format.context)
            labels = (KEY, RELATIVE_PROBABILITY)
        selection = Selection(agent_config.batch_size)
        source = RandomWindows(table, block_format, extractor, distribution, selection, rng)
        self._reader = WindowReader(source, SamplePool(block_format, extractor, labels))
        self._blank_example = self._reader.blank()
        example_bytes = sum(array.nbytes for array in self._blank_example.values())
        self.updates_per_round = group_size(
            agent_config.batch_size * example_bytes,
            agent_config.updates_per_publish,
            _MOST_ROUND_BYTES,
        )
        self._closed = threading.Event()
        self._rounds: Iterator[dict[str, tf.Tensor]] | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._closed.set()
        self._priorities.close()
        self._shards.close()

    def next_round(self) -> dict[str, tf.Tensor] | None:
        """Returns a round, each column as [updates, batch_size, ...]. Blocks while it is sampled.

        It returns None if there is nothing to sample, or no server answers. Were it to wait for
        steps, the learner could be stuck in here while the actors wait for it to grant them some.
        """
        if self._rounds is None:  # Not before, or the first rounds would come from a few steps.
            signature = {
                name: tf.TensorSpec((None, self._batch_size, *array.shape[1:]), array.dtype)
                for name, array in self._blank_example.items()
            }
            dataset = from_batches(self._sample_rounds, signature)
            self._rounds = iter(prefetched(dataset))
        batches = next(self._rounds)
        any_column = next(iter(batches.values()))
        return batches if len(any_column) else None

    def update_priorities(self, keys: np.ndarray, priorities: np.ndarray) -> None:
        """Sends new priorities for the steps that examples start at. It does not wait."""
        self._priorities.send(keys, priorities)

    def _sample_rounds(self) -> Iterator[Columns]:
        """Yields the batches of each round, or none for a round that cannot be filled.

        It runs in the thread of `tf.data`.
        """
        while not self._closed.is_set():
            try:
                examples = self._reader.take(self.updates_per_round * self._batch_size)
            except (Unavailable, ServerChanged):  # For other blocks, the loop makes a new stream.
                examples = None
            if examples is None:
                yield self._as_batches(self._blank_example, updates=0)
            else:
                yield self._as_batches(examples, self.updates_per_round)

    def _as_batches(self, examples: Columns, updates: int) -> Columns:
        count = updates * self._batch_size
        return {
            name: array[:count].reshape(updates, self._batch_size, *array.shape[1:])
            for name, array in examples.items()
        }
