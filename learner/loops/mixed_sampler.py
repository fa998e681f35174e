"""Gives demonstrations a fixed share of every batch, beside the steps that the actors took."""

from collections.abc import Mapping

import numpy as np

from sluice_client.reading.decoding import Columns
from sluice_client.reading.shares import Shares, Split
from sluice_client.reading.watched_table import ServerChanged
from sluice_client.wire.tables import TRAINING_TABLE

from .buffer_sampler import Sampler


class MixedSampler:
    """A `Sampler` whose batches have a part from each of several buffers, in the shares' order.

    One buffer never stands in for another. It is stale once a named buffer cannot give its part,
    as when a server has restarted without it: unlike `training_table`, no actor will fill that.

    Args:
        shares: Each buffer's share.
        samplers: The sampler of each buffer that has a share, by name. It closes them.
        batch_size: The examples in a batch.
    """

    def __init__(self, shares: Shares, samplers: Mapping[str, Sampler], batch_size: int) -> None:
        self.is_stale = False
        self._shares = shares
        self._samplers = samplers
        self._batch_size = batch_size
        self._latest_split: Split | None = None

    def take(self, count: int) -> Columns | None:
        """See `Sampler.take`."""
        sources = self._plan_batches(count // self._batch_size)
        examples: Columns = {}
        for number, buffer in enumerate(self._shares.buffers):
            places = np.flatnonzero(sources == number)
            if not len(places):
                continue
            part = self._take_from(buffer, len(places))
            if part is None:
                self.is_stale |= buffer != TRAINING_TABLE
                return None
            for name, column in part.items():
                if name not in examples:
                    examples[name] = np.empty((count, *column.shape[1:]), column.dtype)
                examples[name][places] = column
        return examples

    def update_priorities(self, keys: np.ndarray, priorities: np.ndarray) -> None:
        """Gives every buffer all the keys, of which it takes its own."""
        for sampler in self._samplers.values():
            sampler.update_priorities(keys, priorities)

    def close(self) -> None:
        """See `Sampler.close`."""
        for sampler in self._samplers.values():
            sampler.close()

    def _plan_batches(self, batches: int) -> np.ndarray:
        """Returns for each example of so many batches the number of the buffer that gives it."""
        numbers = np.arange(len(self._shares.buffers))
        sources = []
        for _ in range(batches):
            self._latest_split = self._shares.split(self._batch_size, self._latest_split)
            sources.append(numbers.repeat(self._latest_split.counts))
        return np.concatenate(sources)

    def _take_from(self, buffer: str, count: int) -> Columns | None:
        try:
            return self._samplers[buffer].take(count)
        except ServerChanged:
            return None
