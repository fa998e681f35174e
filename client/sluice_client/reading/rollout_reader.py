"""Reads a read-once table a rollout at a time, for an on-policy learner of the user's own.

A rollout is all that the table holds when it is read: the steps that one policy has collected. A
row is one time step of one environment, and a block is a run of rows.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from sluice_client.errors import DataError
from sluice_client.wire.blocks import CONTEXT, INDEX, PADDING, SOURCE, BlockFormat

from .block_samplers import BlockSampler
from .decoding import Columns
from .trajectories import TrajectoryExtractor


class _Fetch(NamedTuple):
    rows: Columns  # Those of some blocks, end to end.
    starts: np.ndarray  # Where in them each sequence starts, at a stride of 1.


class RolloutReader:
    """Empties a table, and gives sequences that lie wholly within what it held.

    A block begins with copies of the rows before it, which an earlier policy may have collected.
    So each environment's sequences are counted from its first row in this rollout.

    One thread at a time may use it.

    Args:
        sampler: Takes the blocks out of the table.
        block_format: Their format.
        length: The steps in a sequence.
        stride: The steps from the start of one sequence to the start of the next.
        rng: Chooses and shuffles the sequences.
    """

    def __init__(
        self,
        sampler: BlockSampler,
        block_format: BlockFormat,
        *,
        length: int,
        stride: int,
        rng: np.random.Generator,
    ) -> None:
        self._length = length
        self._stride = stride
        self._rng = rng
        self._fetches: list[_Fetch] = []
        self.change_format(sampler, block_format)

    def change_format(self, sampler: BlockSampler, block_format: BlockFormat) -> None:
        """Goes on with blocks of another length, and keeps the steps that it has."""
        self.block_format = block_format
        self._sampler = sampler
        self._extractor = TrajectoryExtractor(block_format, self._length, stride=1)

    def empty_table(self) -> None:
        """Adds all that the table holds to the rollout. An error keeps what has come."""
        while (fetched := self._sampler.fetch()) is not None:
            self._fetches.append(_Fetch(fetched.rows, self._extractor.starts(fetched.rows)))

    def take(self, count: int, deliver: Callable[[Columns], None]) -> None:
        """Passes `count` of the rollout's sequences, chosen at random, to `deliver`.

        The rollout is then discarded. Raises `DataError` if it has fewer. After that or any other
        error, such as an interrupt in `deliver`, its steps are kept as part of the next rollout.
        """
        if not self._fetches:
            raise too_few_sequences(0, count)
        rows, starts = _joined(self._fetches)
        offsets = rows[INDEX][starts] - _first_indices(rows, starts)
        starts = starts[(offsets >= 0) & (offsets % self._stride == 0)]
        if len(starts) < count:
            raise too_few_sequences(len(starts), count)
        deliver(self._extractor.gather(rows, self._rng.permutation(starts)[:count]))
        self._fetches = []


def too_few_sequences(found: int, needed: int) -> DataError:
    """Returns the error for a rollout that cannot fill its batches."""
    return DataError(
        f"The rollout has {found} sequences, but num_samples times batch_size is {needed}. "
        "Collect more steps, and call flush() on the observers first."
    )


def _joined(fetches: list[_Fetch]) -> _Fetch:
    names = fetches[0].rows
    rows = {name: np.concatenate([fetch.rows[name] for fetch in fetches]) for name in names}
    starts = []
    earlier_rows = 0
    for fetch in fetches:
        starts.append(fetch.starts + earlier_rows)
        earlier_rows += len(fetch.rows[INDEX])
    return _Fetch(rows, np.concatenate(starts))


def _first_indices(rows: Columns, at: np.ndarray) -> np.ndarray:
    """For each row `at`, the number of its environment's first row that is not a copy."""
    sources, source_of_row = np.unique(rows[SOURCE], return_inverse=True)
    is_own = ~rows[CONTEXT] & (rows[INDEX] != PADDING)
    firsts = np.full(len(sources), np.iinfo(np.int64).max)
    np.minimum.at(firsts, source_of_row[is_own], rows[INDEX][is_own])
    return firsts[source_of_row[at]]
