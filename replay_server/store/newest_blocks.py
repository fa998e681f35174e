"""Decides which blocks also belong in the table of a buffer's newest steps.

A block is a run of rows (time steps of one environment). A reader that wants only the newest rows
would otherwise draw from the whole buffer, and throw most blocks away.
"""

import collections
from collections.abc import Iterable


class NewestBlocks:
    """The keys of the blocks that have any of the newest `rows` rows. It does no I/O."""

    def __init__(self, rows: int) -> None:
        self.rows = rows
        # The arrival number of each block's last row, by key, in the order in which they came.
        self._last_arrivals: collections.OrderedDict[int, int] = collections.OrderedDict()

    def __len__(self) -> int:
        return len(self._last_arrivals)

    def add(self, key: int, last_arrival: int) -> None:
        """Notes a block that has been put in the table."""
        self._last_arrivals[key] = last_arrival

    def remove(self, keys: Iterable[int]) -> list[int]:
        """Forgets blocks that have left the buffer, and returns the keys of those that it had."""
        return [key for key in keys if self._last_arrivals.pop(key, None) is not None]

    def evict(self, arrived_rows: int) -> list[int]:
        """Forgets the first blocks whose rows are all too old by now, and returns their keys."""
        oldest_wanted = arrived_rows - self.rows
        keys = []
        for key, last_arrival in self._last_arrivals.items():
            if last_arrival >= oldest_wanted:
                break
            keys.append(key)
        return self.remove(keys)
