"""Lists the blocks of a buffer on disk, and draws from them. It does no I/O.

A block is a run of rows (time steps of one environment). There may be millions, so most are listed
in arrays, and only the recent ones as objects.
"""

import collections
import threading
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from ..durability.archive_files import ENTRY, Entry, Size


class Listing(NamedTuple):
    """One block in the catalog.

    Attributes:
        entry: Says which rows it has and, once it is in the archive, where.
        chunk: Its content until then, and None afterwards.
    """

    entry: Entry
    chunk: bytes | None = None


class Draw(NamedTuple):
    """A block that was drawn, and the chance that one draw gives it."""

    key: int
    listing: Listing
    probability: float


class _Distribution(NamedTuple):
    """What a draw needs to know of every block, oldest first."""

    keys: np.ndarray
    priorities: np.ndarray
    cumulative_priorities: np.ndarray
    arrived_rows: np.ndarray

    def first_with_rows_from(self, arrival: int) -> int:
        """The position of the oldest block that may have a row with this arrival number or more."""
        return int(np.searchsorted(self.arrived_rows, arrival, side="right"))


class Catalog:
    """The key, the place and the priority of each block, oldest first. Keys must count up.

    Any thread may use it: each public method holds `_lock` throughout.

    Attributes:
        steps: The steps in all of its blocks.
        bytes: The size of all of its blocks.
    """

    def __init__(self) -> None:
        self.steps = 0
        self.bytes = 0
        self._lock = threading.Lock()
        # The settled blocks, which are all older than the recent ones.
        self._keys = np.zeros(0, np.int64)
        self._entries = np.zeros(0, ENTRY)
        self._priorities = np.zeros(0)
        self._recent: collections.OrderedDict[int, Listing] = collections.OrderedDict()
        self._recent_priorities: dict[int, float] = {}
        self._distribution: _Distribution | None = None  # It is made when it is needed.

    def __len__(self) -> int:
        with self._lock:
            return len(self._keys) + len(self._recent)

    def load(self, keys: np.ndarray, entries: np.ndarray, priorities: np.ndarray) -> None:
        """Fills the empty catalog with blocks that are in the archive."""
        with self._lock:
            self._keys = keys
            self._entries = entries
            self._priorities = priorities
            self._count(Size.of(entries), sign=1)
            self._distribution = None

    def add(self, key: int, listing: Listing, priority: float) -> None:
        """Lists the newest block. It need not be drawn before the next `show_new_blocks`."""
        with self._lock:
            self._recent[key] = listing
            self._recent_priorities[key] = priority
            self._count(listing.entry, sign=1)

    def show_new_blocks(self) -> None:
        """Has later draws cover every block."""
        with self._lock:
            self._distribution = None

    def record_archived(self, key: int, entry: Entry) -> None:
        """Gives a recent block its place in the archive, if it is still listed."""
        with self._lock:
            if key in self._recent:
                self._count(self._recent[key].entry, sign=-1)
                self._recent[key] = Listing(entry)
                self._count(entry, sign=1)

    def settle(self) -> None:
        """Moves the recent blocks, which must all be in the archive, into the arrays."""
        with self._lock:
            entries = np.array([listing.entry for listing in self._recent.values()], ENTRY)
            self._entries = np.concatenate([self._entries, entries])
            self._keys, self._priorities = self._all_keys_and_priorities()
            self._recent.clear()
            self._recent_priorities.clear()

    def set_priorities(self, priorities: dict[int, float]) -> None:
        """Changes the priorities of some blocks, by key. It ignores keys that it does not list."""
        with self._lock:
            for key in priorities.keys() & self._recent.keys():
                self._recent_priorities[key] = priorities[key]
            positions, is_settled = self._positions(priorities)
            self._priorities[positions] = np.fromiter(priorities.values(), float)[is_settled]
            self._distribution = None

    def remove(self, keys: list[int]) -> list[int]:
        """Removes blocks, and returns the keys of those that it had."""
        with self._lock:
            recent_keys = [key for key in keys if key in self._recent]
            for key in recent_keys:
                self._remove_recent(key)
            positions, _ = self._positions(keys)
            return self._remove_settled(positions) + recent_keys

    def remove_files_before(self, number: int) -> list[int]:
        """Removes the settled blocks of the archive's earlier files, and returns their keys."""
        with self._lock:
            return self._remove_settled(np.flatnonzero(self._entries["file"] < number))

    def evict(self, capacity_steps: int) -> list[int]:
        """Removes the oldest blocks while the others hold the capacity, and returns their keys."""
        with self._lock:
            if self.steps < capacity_steps:
                return []
            steps_up_to = self._entries["steps"].cumsum()
            count = np.searchsorted(steps_up_to, self.steps - capacity_steps, side="right")
            keys = self._remove_settled(np.arange(count))
            while self._recent and not len(self._keys):
                key, oldest = next(iter(self._recent.items()))
                if self.steps - oldest.entry.steps < capacity_steps:
                    break
                self._remove_recent(key)
                keys.append(key)
            return keys

    def clear(self) -> list[int]:
        """Removes every block, and returns their keys."""
        with self._lock:
            recent_keys = list(self._recent)
            for key in recent_keys:
                self._remove_recent(key)
            return self._remove_settled(np.arange(len(self._keys))) + recent_keys

    def last_entries(self, sources: range) -> list[Entry]:
        """The entry of the last settled block of each of these sources that has one."""
        with self._lock:
            found = self._entries["source"]
            entries = self._entries[(found >= sources.start) & (found < sources.stop)]
        entries = entries[np.argsort(entries["last"])][::-1]
        _, positions = np.unique(entries["source"], return_index=True)
        return [Entry(*fields) for fields in entries[positions].tolist()]

    def count_from(self, arrival: int) -> int:
        """How many blocks `draw` chooses from, if it is given this arrival number."""
        with self._lock:
            distribution = self._current_distribution()
            return len(distribution.keys) - distribution.first_with_rows_from(arrival)

    def draw(self, count: int, rng: np.random.Generator, from_arrival: int = -1) -> list[Draw]:
        """Draws blocks by their priorities, with replacement, or none if there are none.

        It leaves out those that the buffer got before the row with the number `from_arrival`.
        """
        with self._lock:
            distribution = self._current_distribution()
            first = distribution.first_with_rows_from(from_arrival)
            if first == len(distribution.keys):
                return []
            start = distribution.cumulative_priorities[first - 1] if first else 0.0
            total = distribution.cumulative_priorities[-1] - start
            points = start + total * rng.random(count)
            positions = np.searchsorted(
                distribution.cumulative_priorities[:-1], points, side="right"
            )
            keys = distribution.keys[positions].tolist()
            probabilities = (distribution.priorities[positions] / total).tolist()
            listings = map(self._listing, keys, positions)
            return list(map(Draw, keys, listings, probabilities))

    def _listing(self, key: int, position: int) -> Listing:
        return self._recent.get(key) or Listing(Entry(*self._entries[position].item()))

    def _current_distribution(self) -> _Distribution:
        if self._distribution is None:
            keys, priorities = self._all_keys_and_priorities()
            recent = [listing.entry.arrived_rows for listing in self._recent.values()]
            arrived_rows = np.append(self._entries["arrived_rows"], np.array(recent, np.int64))
            self._distribution = _Distribution(keys, priorities, priorities.cumsum(), arrived_rows)
        return self._distribution

    def _all_keys_and_priorities(self) -> tuple[np.ndarray, np.ndarray]:
        keys = np.fromiter(self._recent_priorities, np.int64)
        priorities = np.fromiter(self._recent_priorities.values(), float)
        return np.append(self._keys, keys), np.append(self._priorities, priorities)

    def _positions(self, keys: Iterable[int]) -> tuple[np.ndarray, np.ndarray]:
        """Returns the positions of those keys that are settled, and a mask of which they are."""
        wanted = np.fromiter(keys, np.int64)
        positions = np.searchsorted(self._keys, wanted)
        is_settled = np.searchsorted(self._keys, wanted, side="right") > positions
        return positions[is_settled], is_settled

    def _remove_recent(self, key: int) -> None:
        self._count(self._recent.pop(key).entry, sign=-1)
        del self._recent_priorities[key]
        self._distribution = None

    def _remove_settled(self, positions: np.ndarray) -> list[int]:
        if not len(positions):
            return []
        keys = self._keys[positions].tolist()
        self._count(Size.of(self._entries[positions]), sign=-1)
        kept: slice | np.ndarray = slice(len(positions), None)  # Eviction need not copy the rest.
        if positions.max() >= len(positions):
            kept = np.delete(np.arange(len(self._keys)), positions)
        self._keys = self._keys[kept]
        self._entries = self._entries[kept]
        self._priorities = self._priorities[kept]
        self._distribution = None
        return keys

    def _count(self, size: Size | Entry, sign: int) -> None:
        self.steps += sign * size.steps
        self.bytes += sign * size.bytes
