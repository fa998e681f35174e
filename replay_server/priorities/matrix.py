"""Holds the priorities of steps, as one line of a matrix for each block, with no I/O.

A block is a few context rows, which repeat the end of the block before, and then the rows that it
owns. So a step can be in several blocks, and the matrix keeps all of its copies equal.

A step's priority counts only if a sequence starts there. Others, such as an episode's last row, are
never drawn or updated, and would soon outweigh the rest. Only readers know where their sequences
start, so they mark those rows in each block that they draw. Readers with different sequences mark
different rows. A block's sum would then depend on who drew it last, so while readers disagree,
every block counts all the rows that it owns.
"""

import math
from collections.abc import Sequence

import numpy as np

from sluice_client.wire.priority_exchange import Totals

from ..store.interface import RowRange

NO_SLOT = -1

_FIRST_SLOTS = 64
_SLOT_LIMIT = 1 << 26
_KEY_RANGE = 1 << 61
# A block in which no reader has a sequence is still drawn now and then, for readers to come.
_SHARE_WITHOUT_STARTS = 1e-3
_DISAGREEMENT_SECONDS = 30.0  # Marks count again once no two have differed for so long.
_SLOTS_SUMMED_AT_ONCE = 4096  # This bounds the memory for summing a whole matrix.

_BLOCK = np.dtype(
    [
        ("is_used", "bool"),
        ("is_marked", "bool"),  # A reader has marked its starts.
        ("draw_priority", "float64"),  # As of the latest `refresh_sums`.
        ("generation", "int64"),  # Tells a key from one of an earlier block in the same slot.
        ("source", "int64"),
        ("first_index", "int64"),  # The number, in its environment, of the row in column 0.
        ("start", "int64"),  # The first column that is not padding.
        ("end", "int64"),  # The column after the last such.
        ("previous", "int64"),  # The slots of the blocks before and after it in its environment.
        ("following", "int64"),
    ],
    align=True,
)


class PriorityMatrix:
    """The priorities of the rows of blocks, each of which has a *slot*. It is not thread-safe.

    Args:
        context: The context rows of a block.
        rows: All the rows of a block, with its context and padding.
        exponent: The power to which priorities are raised before they are summed.
        first_key: The keys of steps count up from this, by less than 2**61.
    """

    def __init__(self, context: int, rows: int, exponent: float, first_key: int) -> None:
        self._context = context
        self._rows = rows
        self._exponent = exponent
        self._first_key = first_key
        self._generations = _KEY_RANGE // (_SLOT_LIMIT * rows)
        self._columns = np.arange(rows)
        self._blocks = np.zeros(0, _BLOCK)
        self._values = np.zeros((0, rows), np.float32)
        self._is_start = np.zeros((0, rows), bool)
        self._totals = np.zeros((3, 0))  # For each slot: its starts, their sum, and their squares'.
        self._free_slots: list[int] = []
        self._latest_slots: dict[int, int] = {}  # By source.
        self._are_marks_counted = True
        self._disagreed_at = -math.inf

    def add(self, rows: RowRange, context_rows: int, values: np.ndarray) -> int:
        """Returns the slot of a new block.

        Args:
            rows: The rows that it owns.
            context_rows: How many rows of its context are not padding.
            values: The priorities of those, and then of its own. If it has the block before, the
                context takes that one's priorities instead.
        """
        if not self._free_slots:
            self._grow()
        slot = self._free_slots.pop()
        start = self._context - context_rows
        block = self._blocks[slot]
        block["is_used"] = True
        block["source"] = rows.source
        block["first_index"] = rows.first - self._context
        block["start"] = start
        block["end"] = start
        block["previous"] = NO_SLOT
        block["following"] = NO_SLOT
        self.extend(slot, values)
        if context_rows:
            self._link_to_previous(slot, rows)
        self._latest_slots[rows.source] = slot
        return slot

    def load(self, entries: np.ndarray, values: np.ndarray) -> np.ndarray:
        """Does as `add` does for many blocks, in an empty matrix, and returns their slots.

        Args:
            entries: An array of `archive_files.ENTRY`, in the order in which the buffer got them.
            values: Their priorities, as [blocks, rows], of which the matrix takes possession.
        """
        blocks = np.zeros(len(entries), _BLOCK)
        blocks["is_used"] = True
        blocks["source"] = entries["source"]
        blocks["first_index"] = entries["first"] - self._context
        blocks["start"] = self._context - entries["context_rows"]
        blocks["end"] = self._context + entries["last"] - entries["first"] + 1
        blocks["previous"] = NO_SLOT
        blocks["following"] = NO_SLOT
        in_order = np.lexsort([entries["first"], entries["source"]])
        earlier = in_order[:-1]
        later = in_order[1:]
        is_linked = entries["source"][earlier] == entries["source"][later]
        is_linked &= entries["last"][earlier] + 1 == entries["first"][later]
        is_linked &= entries["context_rows"][later] > 0
        blocks["following"][earlier[is_linked]] = later[is_linked]
        blocks["previous"][later[is_linked]] = earlier[is_linked]
        self._blocks = blocks
        self._values = values
        self._is_start = np.zeros(values.shape, bool)
        self._totals = np.zeros((3, len(blocks)))
        sources_in_order = entries["source"][in_order].tolist()
        self._latest_slots = dict(zip(sources_in_order, in_order.tolist(), strict=True))
        return np.arange(len(blocks))

    def extend(self, slot: int, values: np.ndarray) -> None:
        """Gives a block more rows, with these priorities. Readers must mark its starts anew."""
        block = self._blocks[slot]
        end = block["end"] + len(values)
        self._values[slot, block["end"] : end] = values
        block["end"] = end
        block["is_marked"] = False
        self._is_start[slot] = False

    def own_row_count(self, slot: int) -> int:
        """How many rows a block owns."""
        return int(self._blocks["end"][slot]) - self._context

    def remove(self, slot: int) -> None:
        """Frees a slot. The keys of its steps are unknown from then on."""
        block = self._blocks[slot]
        if block["previous"] != NO_SLOT:
            self._blocks["following"][block["previous"]] = NO_SLOT
        if block["following"] != NO_SLOT:
            self._blocks["previous"][block["following"]] = NO_SLOT
        if self._latest_slots.get(int(block["source"])) == slot:
            del self._latest_slots[int(block["source"])]
        block["is_used"] = False
        block["generation"] = (block["generation"] + 1) % self._generations
        self._totals[:, slot] = 0
        self._free_slots.append(slot)

    def first_keys(self, slots: np.ndarray) -> np.ndarray:
        """The key of each block's column 0. Those of its other columns count up from that."""
        serial_numbers = self._blocks["generation"][slots] * _SLOT_LIMIT + slots
        return self._first_key + serial_numbers * self._rows

    def own_keys(self, slot: int) -> np.ndarray:
        """The keys of the rows that a block owns."""
        first_key = self.first_keys(np.array(slot))
        return first_key + self._context + np.arange(self.own_row_count(slot))

    def values(self, slots: np.ndarray) -> np.ndarray:
        """A copy of the priorities of these blocks, as [blocks, rows]. Padding has any value."""
        return self._values[slots]

    def update(self, keys: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Sets the priorities of steps. Of several for one key, the last counts.

        Returns:
            A mask of the keys that it knew, and the slots that have changed, with repeats.
        """
        serial_numbers, columns = np.divmod(keys - self._first_key, self._rows)
        generations, slots = np.divmod(serial_numbers, _SLOT_LIMIT)
        is_known = slots < len(self._blocks)
        slots = slots[is_known]
        has_block = self._blocks["is_used"][slots]
        has_block &= self._blocks["generation"][slots] == generations[is_known]
        is_known[is_known] = has_block
        slots = slots[has_block]
        columns = columns[is_known]
        self._values[slots, columns] = values[is_known]
        changed = [slots]
        for direction in ("previous", "following"):
            changed += self._copy_to_neighbours(slots, columns, direction)
        return is_known, np.concatenate(changed)

    def mark_starts(self, slots: np.ndarray, is_start: np.ndarray, now: float) -> np.ndarray:
        """Notes the rows at which one reader's sequences start in these blocks.

        If a block has other marks already, readers disagree. All marks are then dropped, and new
        ones do not count until 30 s have passed without a disagreement.

        Returns:
            The slots whose sums this has changed, which need not be among those that were given.
        """
        is_start = is_start & self._is_real(slots)
        was_marked = self._blocks["is_marked"][slots]
        if (self._is_start[slots] != is_start)[was_marked].any():
            return self._drop_marks(now)
        self._is_start[slots] = is_start
        self._blocks["is_marked"][slots] = True
        if self._are_marks_counted:
            return slots[~was_marked]
        self._are_marks_counted = now - self._disagreed_at >= _DISAGREEMENT_SECONDS
        return self._slots_summed_by_marks()

    def refresh_sums(self, slots: np.ndarray) -> None:
        """Brings `draw_priorities` and `totals` up to date with the changes to these blocks."""
        for first in range(0, len(slots), _SLOTS_SUMMED_AT_ONCE):
            self._refresh_sums(slots[first : first + _SLOTS_SUMMED_AT_ONCE])

    def draw_priorities(self, slots: np.ndarray) -> np.ndarray:
        """The priorities with which to draw these blocks, as of their latest `refresh_sums`."""
        return self._blocks["draw_priority"][slots]

    def totals(self) -> Totals:
        """The sums over all blocks, as of the latest `refresh_sums` of each."""
        return Totals(self._exponent, *self._totals.sum(axis=1).tolist())

    def own_priorities(self) -> tuple[Sequence[np.ndarray], np.ndarray]:
        """Returns the fields of every block's `RowRange`, and those rows' priorities in order."""
        slots = np.flatnonzero(self._blocks["is_used"])
        blocks = self._blocks[slots]
        firsts = blocks["first_index"] + self._context
        lasts = blocks["first_index"] + blocks["end"] - 1
        is_own = self._is_real(slots) & (self._columns >= self._context)
        return (blocks["source"], firsts, lasts), self._values[slots][is_own]

    def _drop_marks(self, now: float) -> np.ndarray:
        """Drops even those that agree, so that none is left of a reader that has gone."""
        changed = self._slots_summed_by_marks()
        self._blocks["is_marked"] = False
        self._are_marks_counted = False
        self._disagreed_at = now
        return changed

    def _slots_summed_by_marks(self) -> np.ndarray:
        if not self._are_marks_counted:
            return np.zeros(0, np.int64)
        return np.flatnonzero(self._blocks["is_marked"] & self._blocks["is_used"])

    def _refresh_sums(self, slots: np.ndarray) -> None:
        is_real = self._is_real(slots)
        powers = np.where(is_real, self._values[slots].astype(np.float64) ** self._exponent, 0.0)
        has_marks = self._blocks["is_marked"][slots] & self._are_marks_counted
        is_own = is_real & (self._columns >= self._context)
        is_counted = np.where(has_marks[:, None], self._is_start[slots], is_own)
        counted = powers * is_counted
        sums = counted.sum(axis=1)
        self._totals[:, slots] = (is_counted.sum(axis=1), sums, (counted * counted).sum(axis=1))
        self._blocks["draw_priority"][slots] = sums

        needs_guess = ~has_marks | (sums == 0)
        if needs_guess.any():
            guesses = self._guess_sums(powers, own_row_counts=is_own.sum(axis=1))
            guesses[has_marks] *= _SHARE_WITHOUT_STARTS
            self._blocks["draw_priority"][slots[needs_guess]] = guesses[needs_guess]

    def _guess_sums(self, powers: np.ndarray, own_row_counts: np.ndarray) -> np.ndarray:
        """Sequences start in the context too, so a high priority there must get a block drawn."""
        own_sums = powers[:, self._context :].sum(axis=1)
        context_sums = powers[:, : self._context].sum(axis=1)
        share_of_context = np.minimum(own_row_counts / max(self._context, 1), 1)
        return np.maximum(own_sums, context_sums * share_of_context)

    def _is_real(self, slots: np.ndarray) -> np.ndarray:
        starts = self._blocks["start"][slots, None]
        ends = self._blocks["end"][slots, None]
        return (self._columns >= starts) & (self._columns < ends)

    def _link_to_previous(self, slot: int, rows: RowRange) -> None:
        previous = self._latest_slots.get(rows.source)
        if previous is None:
            return
        before = self._blocks[previous]
        end = before["end"]
        if before["first_index"] + end != rows.first:
            return
        before["following"] = slot
        self._blocks["previous"][slot] = previous
        start = self._blocks["start"][slot]
        shared = self._values[previous, end - (self._context - start) : end]
        self._values[slot, start : self._context] = shared

    def _copy_to_neighbours(
        self, slots: np.ndarray, columns: np.ndarray, direction: str
    ) -> list[np.ndarray]:
        """Copies cells along one of the two links, as far as blocks repeat their rows."""
        blocks = self._blocks
        changed = []
        while len(slots):
            neighbours = blocks[direction][slots]
            shifted = columns + blocks["first_index"][slots] - blocks["first_index"][neighbours]
            has_copy = (neighbours != NO_SLOT) & (shifted >= blocks["start"][neighbours])
            has_copy &= shifted < blocks["end"][neighbours]
            values = self._values[slots[has_copy], columns[has_copy]]
            slots = neighbours[has_copy]
            columns = shifted[has_copy]
            self._values[slots, columns] = values
            changed.append(slots)
        return changed

    def _grow(self) -> None:
        old_count = len(self._blocks)
        added = max(old_count // 2, _FIRST_SLOTS)
        self._blocks = np.concatenate([self._blocks, np.zeros(added, _BLOCK)])
        self._values = np.pad(self._values, [(0, added), (0, 0)])
        self._is_start = np.pad(self._is_start, [(0, added), (0, 0)])
        self._totals = np.pad(self._totals, [(0, 0), (0, added)])
        self._free_slots += reversed(range(old_count, old_count + added))
