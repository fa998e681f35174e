"""Follows the blocks of a prioritized buffer, and keeps a priority for each of their steps.

A block is a run of rows (time steps of one environment), which Reverb draws by one priority.
"""

import secrets
import threading
from collections.abc import Sequence

import numpy as np

from sluice_client.wire.blocks import INDEX, PADDING, BlockFormat
from sluice_client.wire.priority_exchange import UNKNOWN_BLOCK, Question, Reply, Updates

from ..store.interface import Block, RowNotes
from . import archived
from .matrix import NO_SLOT, PriorityMatrix
from .saved import SavedPriorities

# A step whose priority were 0 would never be drawn, and so would never get another.
_LEAST_PRIORITY = 1e-6
_KEY_BITS = 61


class StepPriorities:
    """The `Priorities` of a store, which readers update and ask about. It does no I/O.

    Ingest's thread tells it of blocks, and the priority service's thread brings it the readers'
    requests. Each public method holds `_lock` throughout.

    Args:
        exponent: The power to which priorities are raised.
        saved: The priorities from before the start.
    """

    def __init__(self, exponent: float, saved: SavedPriorities) -> None:
        self._exponent = exponent
        self._saved = saved
        self._highest = saved.highest
        self._lock = threading.Lock()
        self._block_format: BlockFormat | None = None
        self._matrix = PriorityMatrix(context=0, rows=1, exponent=exponent, first_key=0)
        self._index_column = 0
        self._slots_by_arrival: dict[int, int] = {}  # By that of the block's first own row.
        self._slots_by_key: dict[int, int] = {}  # By the key of the block's latest item.
        self._keys_and_arrivals: dict[int, tuple[int, int]] = {}  # By slot.
        self._uninserted_slots: set[int] = set()  # Reverb would ignore a new sum for these.
        self._changed_slots: set[int] = set()  # Reverb does not have their sums.
        self._has_unsaved_updates = False

    def plan(self, block_format: BlockFormat) -> None:
        """Prepares for blocks of this format."""
        # Random, so that no other shard, buffer or start of this server knows the same keys.
        first_key = (1 << _KEY_BITS) | secrets.randbits(_KEY_BITS) | 1
        with self._lock:
            self._block_format = block_format
            self._index_column = [field.name for field in block_format.fields].index(INDEX)
            self._matrix = PriorityMatrix(
                block_format.context, block_format.rows, self._exponent, first_key
            )

    def add(self, block: Block, key: int) -> float:
        """Notes a block that is about to be inserted, and returns the priority for its item.

        Steps that were in the partial block which it replaces keep their priorities and keys.
        """
        assert self._block_format is not None and block.notes is not None
        context = self._block_format.context
        indices = block.columns[self._index_column]
        context_rows = int(np.count_nonzero(indices[:context] != PADDING))
        end = context + block.rows.row_count
        arrival = int(block.notes.arrivals[context])
        with self._lock:
            slot = self._slots_by_arrival.get(arrival)
            if slot is None:
                new_rows = slice(context - context_rows, end)
                values = self._initial(block.rows.source, indices, block.notes, new_rows)
                slot = self._matrix.add(block.rows, context_rows, values)
            else:
                new_rows = slice(context + self._matrix.own_row_count(slot), end)
                values = self._initial(block.rows.source, indices, block.notes, new_rows)
                self._matrix.extend(slot, values)
                replaced_key, _ = self._keys_and_arrivals[slot]
                del self._slots_by_key[replaced_key]
            self._slots_by_arrival[arrival] = slot
            self._slots_by_key[key] = slot
            self._keys_and_arrivals[slot] = (key, arrival)
            self._uninserted_slots.add(slot)
            slots = np.array([slot])
            self._matrix.refresh_sums(slots)
            return self._matrix.draw_priorities(slots).item()

    def add_archived(self, keys: np.ndarray, entries: np.ndarray, given: np.ndarray) -> np.ndarray:
        """Does as `add` does for all the blocks of an archive at once, before any other."""
        assert self._block_format is not None
        given = np.maximum(given, _LEAST_PRIORITY)  # It keeps a NaN.
        key_list = keys.tolist()
        arrivals = entries["first_arrival"].tolist()
        with self._lock:
            values, self._highest = archived.initial_priorities(
                entries, given, self._block_format, self._saved
            )
            slots = self._matrix.load(entries, values)
            slot_list = slots.tolist()
            self._slots_by_arrival = dict(zip(arrivals, slot_list, strict=True))
            self._slots_by_key = dict(zip(key_list, slot_list, strict=True))
            self._keys_and_arrivals = dict(enumerate(zip(key_list, arrivals, strict=True)))
            self._matrix.refresh_sums(slots)
            return self._matrix.draw_priorities(slots)

    def record_inserted(self) -> None:
        """Notes that the table has every block that was added."""
        with self._lock:
            self._uninserted_slots.clear()

    def remove(self, keys: Sequence[int]) -> None:
        """Forgets blocks that have been deleted from the table, unless they were replaced."""
        with self._lock:
            for key in keys:
                slot = self._slots_by_key.pop(key, None)
                if slot is not None:
                    _, arrival = self._keys_and_arrivals.pop(slot)
                    del self._slots_by_arrival[arrival]
                    self._changed_slots.discard(slot)
                    self._matrix.remove(slot)
            if not self._slots_by_key:  # The buffer has been cleared, and starts afresh.
                self._highest = SavedPriorities.empty().highest
                self._has_unsaved_updates = True

    def finish_restoring(self) -> None:
        """Notes that later blocks have no rows from before the start."""
        with self._lock:
            self._saved = SavedPriorities.empty()

    def update(self, updates: Updates) -> None:
        """Gives steps new priorities. Keys of evicted steps, or of other servers, are ignored."""
        with self._lock:
            self._update(updates.keys, updates.priorities)

    def update_blocks(self, priorities: dict[int, float]) -> None:
        """Gives all the steps that each block owns one priority, by the block's key."""
        with self._lock:
            for block_key in priorities.keys() & self._slots_by_key.keys():
                keys = self._matrix.own_keys(self._slots_by_key[block_key])
                self._update(keys, np.full(len(keys), priorities[block_key]))

    def mark_starts(self, question: Question, now: float) -> None:
        """Notes where a reader's sequences start, in those of its blocks that are still current."""
        with self._lock:
            if self._fits(question):
                slots = _look_up(self._slots_by_key, question.block_keys)
                is_known = slots != NO_SLOT
                is_start = question.is_start[is_known]
                changed = self._matrix.mark_starts(slots[is_known], is_start, now)
                self._changed_slots.update(changed.tolist())

    def take_new_sums(self) -> dict[int, float]:
        """Returns the new priorities for the table's items, by key, and counts them as given."""
        with self._lock:
            slots = list(self._changed_slots)
            if not slots:
                return {}
            self._matrix.refresh_sums(np.array(slots))
            sums = self._matrix.draw_priorities(np.array(slots)).tolist()
            self._changed_slots &= self._uninserted_slots
            keys = [self._keys_and_arrivals[slot][0] for slot in slots]
            return dict(zip(keys, sums, strict=True))

    def answer(self, question: Question) -> Reply:
        """Returns the priorities of the blocks in a question, and the totals of the latest sums."""
        with self._lock:
            first_keys = np.full(len(question.is_start), UNKNOWN_BLOCK)
            values = np.zeros(question.is_start.shape, np.float32)
            if self._fits(question):
                slots = _look_up(self._slots_by_arrival, question.first_arrivals)
                is_known = slots != NO_SLOT
                first_keys[is_known] = self._matrix.first_keys(slots[is_known])
                values[is_known] = self._matrix.values(slots[is_known])
            return Reply(self._matrix.totals(), first_keys, values)

    def take_unsaved(self) -> SavedPriorities | None:
        """Returns a copy of all the priorities, if any has been updated since the last call."""
        with self._lock:
            if not self._has_unsaved_updates:
                return None
            self._has_unsaved_updates = False
            ranges, values = self._matrix.own_priorities()
            return SavedPriorities.of(ranges, values, self._highest)

    def _fits(self, question: Question) -> bool:
        """Whether a question is about blocks of this format, and not of an earlier server's."""
        block_format = self._block_format
        return block_format is not None and question.is_start.shape[1] == block_format.rows

    def _initial(
        self, source: int, indices: np.ndarray, notes: RowNotes, new_rows: slice
    ) -> np.ndarray:
        """For each new row: its saved priority, or else its writer's, or else the highest."""
        given = np.maximum(notes.priorities[new_rows], _LEAST_PRIORITY)  # It keeps a NaN.
        self._highest = float(np.fmax.reduce(given, initial=self._highest))
        values = np.where(np.isnan(given), self._highest, given)
        return self._saved.look_up(source, indices[new_rows], default=values)

    def _update(self, keys: np.ndarray, priorities: np.ndarray) -> None:
        values = np.maximum(priorities, _LEAST_PRIORITY)
        is_known, slots = self._matrix.update(keys, values)
        if len(slots):
            self._highest = max(self._highest, float(values[is_known].max()))
            self._changed_slots.update(np.flatnonzero(np.bincount(slots)).tolist())
            self._has_unsaved_updates = True


def _look_up(slots: dict[int, int], names: np.ndarray) -> np.ndarray:
    return np.array([slots.get(name, NO_SLOT) for name in names.tolist()], np.int64)
