"""Puts a rollout together: the steps that an on-policy algorithm trains on at once."""

import dataclasses
from collections.abc import Mapping

import numpy as np

from sluice_client.reading.decoding import Columns
from sluice_client.wire.blocks import INDEX, KIND, SOURCE, BlockFormat, split_source
from sluice_client.wire.layout import RowKind

from ..progress.counters import Progress


@dataclasses.dataclass(frozen=True)
class Rollout:
    """Steps that one version of the policy took.

    Attributes:
        block_format: The format of the blocks that `rows` came in.
        rows: All rows that were fetched, as blocks laid end to end in their order of arrival.
        steps: The indices of the rows to train on, ordered by actor, environment and time. The
            action in each was chosen from the observation in the row before it.
        dropped: How many other steps arrived: those of another version, and any too many.
    """

    block_format: BlockFormat
    rows: Columns
    steps: np.ndarray
    dropped: int

    @property
    def continues(self) -> np.ndarray:
        """For each of `steps`, whether the one after it is the next step of the same episode."""
        same_environment = np.diff(self.rows[SOURCE][self.steps]) == 0
        # Between two episodes lies a reset, which has a row number but is not a step.
        adjacent = np.diff(self.rows[INDEX][self.steps]) == 1
        return np.append(same_environment & adjacent, False)

    def count_into(self, progress: Progress, updates: int) -> None:
        """Records that the rollout has been trained on, in that many updates."""
        progress.env_steps += len(self.steps)
        progress.updates += updates
        progress.policy_version += 1
        progress.dropped_steps += self.dropped


class RolloutBuilder:
    """Gathers fetched blocks until they hold `size` steps of one version of the policy."""

    def __init__(self, size: int, policy_version: int) -> None:
        self._size = size
        self._policy_version = policy_version
        self._fetches: list[Columns] = []
        self._row_count = 0
        self._step_rows = np.zeros(0, np.int64)  # Indices into all the fetches, joined.

    def add(
        self, block_format: BlockFormat, fetched: Columns, actor_numbers: Mapping[int, int]
    ) -> Rollout:
        """Takes more blocks, and returns the rollout so far, which has at most `size` steps."""
        # A restarted server may cut other blocks, so steps are found before the rows are joined.
        second_rows = block_format.window_starts(fetched, 2) + 1
        step_rows = second_rows[fetched[KIND][second_rows] == RowKind.STEP.value]
        self._step_rows = np.concatenate([self._step_rows, self._row_count + step_rows])
        self._fetches.append(fetched)
        self._row_count += len(fetched[INDEX])

        rows = {name: np.concatenate([part[name] for part in self._fetches]) for name in fetched}
        all_steps = in_canonical_order(rows, self._step_rows, actor_numbers)
        is_current = rows["policy_version"][all_steps] == self._policy_version
        steps = all_steps[is_current][: self._size]
        return Rollout(block_format, rows, steps, dropped=len(all_steps) - len(steps))


def in_canonical_order(
    rows: Columns, at: np.ndarray, actor_numbers: Mapping[int, int]
) -> np.ndarray:
    """Sorts the row indices `at` by actor, environment and time, and drops rows that came twice.

    The order of arrival is a matter of chance, and so are the writers' ids. Sorting by the actors'
    numbers instead lets a seed decide the weights.
    """
    sources = rows[SOURCE][at]
    times = rows[INDEX][at]
    writer_of_row, _ = split_source(sources)
    writers, writer_index = np.unique(writer_of_row, return_inverse=True)
    numbers = np.array([actor_numbers.get(writer, -1) for writer in writers.tolist()])
    order = np.lexsort((times, sources, numbers[writer_index]))
    is_new_source = np.diff(sources[order], prepend=-1) != 0
    is_new_time = np.diff(times[order], prepend=-1) != 0
    return at[order[is_new_source | is_new_time]]
