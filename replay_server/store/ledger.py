"""Accounts for the blocks in one Reverb table, and decides which of them to remove.

Reverb limits a table by its number of items. Blocks differ in length, so a capacity in steps has
to be held from outside. So does a limit in bytes, since a block takes memory even if it has few
steps or none.
"""

import collections
import math
from typing import NamedTuple

from .interface import Block, RowRange


class _Entry(NamedTuple):
    key: int  # Of the block's item in Reverb.
    steps: int
    bytes: int
    rows: RowRange


class ReadBlock(NamedTuple):
    """A block that a reader has taken out of its table."""

    id: int
    key: int
    rows: RowRange


class Ledger:
    """The key, the steps and the bytes of each block in one table, oldest first.

    Attributes:
        read_once: Whether readers remove the blocks that they sample, oldest first.
        steps: The steps in all of its blocks.
        bytes: The size of all of its blocks.
        limit_bytes: The most memory that they may take.
    """

    def __init__(self, capacity_steps: int, *, read_once: bool) -> None:
        self.read_once = read_once
        self.steps = 0
        self.bytes = 0
        self.limit_bytes = math.inf
        self._block_overhead_bytes = 0
        self._capacity_steps = capacity_steps
        self._entries: collections.OrderedDict[int, _Entry] = collections.OrderedDict()  # By id.
        self._replaced_keys: list[int] = []

    def __len__(self) -> int:
        return len(self._entries)

    @property
    def is_full(self) -> bool:
        """Whether its blocks have reached the capacity, or their memory its limit."""
        return self.steps >= self._capacity_steps or self._memory_bytes() >= self.limit_bytes

    def limit_memory(self, limit_bytes: int, block_overhead_bytes: int) -> None:
        """Sets the memory that the blocks may take, and what each takes beyond its size."""
        self.limit_bytes = limit_bytes
        self._block_overhead_bytes = block_overhead_bytes

    def add(self, block: Block, key: int, size_bytes: int) -> None:
        """Records a block in the order of the ids, so as the newest unless it was put back.

        If it replaces a partial block that is still in the ledger, that one is removed, and
        `take_replaced` gives its key.
        """
        if block.replaces is not None and block.replaces in self._entries:
            self._replaced_keys.append(self._remove(block.replaces))
        is_put_back = block.id < next(reversed(self._entries), block.id)
        self._entries[block.id] = _Entry(key, block.steps, size_bytes, block.rows)
        if is_put_back:
            self._entries = collections.OrderedDict(sorted(self._entries.items()))
        self.steps += block.steps
        self.bytes += size_bytes

    def rows_by_key(self) -> dict[int, RowRange]:
        """The rows that each block owns, oldest first, by the block's key."""
        return {entry.key: entry.rows for entry in self._entries.values()}

    def remove_read(self, blocks_left: int) -> list[ReadBlock]:
        """Removes and returns the blocks that were read, given how many the table has left."""
        blocks = []
        while len(self._entries) > blocks_left:
            oldest_id = self._oldest_id()
            rows = self._entries[oldest_id].rows
            blocks.append(ReadBlock(oldest_id, self._remove(oldest_id), rows))
        return blocks

    def clear(self) -> list[int]:
        """Removes every block, and returns their keys."""
        return [self._remove(block_id) for block_id in list(self._entries)]

    def take_replaced(self) -> list[int]:
        """The keys of the blocks that were replaced since the last call, for deletion."""
        keys = self._replaced_keys
        self._replaced_keys = []
        return keys

    def evict(self) -> list[int]:
        """Removes the oldest blocks that are beyond the capacity, and returns their keys.

        A block goes only if the others hold at least `capacity_steps` without it, or if the blocks
        take too much memory. The newest always stays.
        """
        keys = []
        while len(self._entries) > 1:
            oldest_id = self._oldest_id()
            is_needed = self.steps - self._entries[oldest_id].steps < self._capacity_steps
            if is_needed and self._memory_bytes() <= self.limit_bytes:
                break
            keys.append(self._remove(oldest_id))
        return keys

    def _memory_bytes(self) -> int:
        return self.bytes + len(self._entries) * self._block_overhead_bytes

    def _oldest_id(self) -> int:
        return next(iter(self._entries))

    def _remove(self, block_id: int) -> int:
        """Removes a block, and returns its key."""
        entry = self._entries.pop(block_id)
        self.steps -= entry.steps
        self.bytes -= entry.bytes
        return entry.key
