"""Samples an off-policy algorithm's batches from replay, a round of them at a time.

A round is the run of updates between two publications of the policy. Its batches cross into
TensorFlow together, because each crossing costs a millisecond.
"""

import threading
from collections.abc import Iterator
from typing import Protocol, Self

import numpy as np
import tensorflow as tf

from sluice_client.errors import SluiceError, Unavailable
from sluice_client.reading.decoding import Columns
from sluice_client.reading.watched_table import ServerChanged
from sluice_core.tf_data import from_batches, group_size, prefetched

from .buffer_sampler import Sampler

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

    The training thread calls its methods. A thread of `tf.data` takes from the sampler, one round
    ahead. Closing the stream closes the sampler, which ends a call that is under way.

    Args:
        sampler: Gives the examples.
        blank_example: One example of zeros, which shows each column's dtype and shape.
        agent_config: The config's `agent` section.

    Attributes:
        updates_per_round: `agent.updates_per_publish`, or fewer if the batches are very large.
    """

    def __init__(
        self, sampler: Sampler, blank_example: Columns, agent_config: OffPolicyConfig
    ) -> None:
        self._sampler = sampler
        self._blank_example = blank_example
        self._batch_size = agent_config.batch_size
        example_bytes = sum(array.nbytes for array in self._blank_example.values())
        self.updates_per_round = group_size(
            agent_config.batch_size * example_bytes,
            agent_config.updates_per_publish,
            _MOST_ROUND_BYTES,
        )
        self._closed = threading.Event()
        # The sampling thread's error, for `next_round` to raise.
        self._failure: SluiceError | None = None
        self._rounds: Iterator[dict[str, tf.Tensor]] | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._closed.set()
        self._sampler.close()

    @property
    def is_stale(self) -> bool:
        """Whether replay has changed so that only a new stream can go on."""
        return self._sampler.is_stale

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
        if self._failure is not None:
            raise self._failure
        any_column = next(iter(batches.values()))
        return batches if len(any_column) else None

    def update_priorities(self, keys: np.ndarray, priorities: np.ndarray) -> None:
        """Sends new priorities for the steps that examples start at. It does not wait."""
        self._sampler.update_priorities(keys, priorities)

    def _sample_rounds(self) -> Iterator[Columns]:
        """Yields the batches of each round, or none for a round that cannot be filled.

        It runs in the thread of `tf.data`.
        """
        while not self._closed.is_set():
            try:
                examples = self._sampler.take(self.updates_per_round * self._batch_size)
            except (Unavailable, ServerChanged):  # For other blocks, the loop makes a new stream.
                examples = None
            except SluiceError as error:  # TensorFlow would turn it into an error of its own.
                self._failure = error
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
