"""Off-policy sampling: shuffled windows, a round of batches at a time."""

import threading
from collections.abc import Iterator
from typing import Any, Protocol, Self

import numpy as np
import tensorflow as tf

from sluice_client.errors import Unavailable
from sluice_client.network.shards import Shards
from sluice_client.reading.decoding import Columns
from sluice_client.reading.priority_sender import PrioritySender
from sluice_client.reading.sample_pool import WindowExtractor
from sluice_client.reading.window_reader import WindowReader
from sluice_client.wire.blocks import BlockFormat
from sluice_client.wire.tables import TRAINING_TABLE
from sluice_core.config.schema import Config
from sluice_core.tf_data import from_batches, group_size, prefetched

_ROUND_BYTES = 64 << 20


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
    """Each element is [updates, batch_size, ...], prefetched to the device.

    While there is nothing to sample, elements have no updates in them. So the learner is never
    stuck in here while the actors wait for it to grant them steps.
    """

    def __init__(
        self,
        address: str,
        blocks: BlockFormat,
        cut: WindowExtractor,
        config: Config,
        agent: OffPolicyConfig,
        rng: np.random.Generator,
    ) -> None:
        self.blocks = blocks
        self._shards = Shards(address.split(","), quiet=True)  # The coordinator reports them.
        self._pool = WindowReader.for_table(
            self._shards, TRAINING_TABLE, blocks, cut,
            read_once=False, with_probabilities=config.replay.prioritized, rng=rng,
        )  # fmt: skip
        self._blank = self._pool.blank()
        batch_bytes = agent.batch_size * sum(array.nbytes for array in self._blank.values())
        self.updates_per_round = group_size(batch_bytes, agent.updates_per_publish, _ROUND_BYTES)
        self._batch_size = agent.batch_size
        self._sender = PrioritySender(self._shards)
        self.update_priorities = self._sender.send
        self._closed = threading.Event()
        self._iterator: Any = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._closed.set()
        self._sender.close()
        self._shards.close()

    def next_round(self) -> dict[str, tf.Tensor] | None:
        if self._iterator is None:  # Not before, or the first rounds would come from a few steps.
            signature = {
                name: tf.TensorSpec((None, self._batch_size, *array.shape[1:]), array.dtype)
                for name, array in self._blank.items()
            }
            self._iterator = iter(prefetched(from_batches(self._rounds, signature)))
        batches = next(self._iterator)
        return batches if len(batches["reward"]) else None

    def _rounds(self) -> Iterator[Columns]:
        while not self._closed.is_set():
            try:
                batch = self._pool.take(self.updates_per_round * self._batch_size)
            except Unavailable:
                batch = None
            updates = 0 if batch is None else self.updates_per_round
            yield {
                name: array[: updates * self._batch_size].reshape(
                    updates, self._batch_size, *array.shape[1:]
                )
                for name, array in (batch or self._blank).items()
            }
