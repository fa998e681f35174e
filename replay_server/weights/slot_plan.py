"""Decides which weights are in the server's memory, and in which slot."""

from typing import NamedTuple

SMALL_BYTES = 4 << 20  # Weights up to this size can be fetched while their next version is loaded.


class Occupant(NamedTuple):
    """Where one name's weights are, and their size."""

    slot: int
    nbytes: int


class SlotPlan:
    """Keeps the names that were used last, within a number of slots and of bytes. It does no I/O.

    Args:
        slot_count: How many slots there are.
        most_bytes: The size that all the weights in slots may have together.
    """

    def __init__(self, slot_count: int, most_bytes: int) -> None:
        self._most_bytes = most_bytes
        self._slot_count = slot_count
        self._occupants: dict[str, Occupant] = {}  # By name, with the one used last at the end.

    def slot_of(self, name: str) -> int | None:
        """Returns the slot that has this name's weights, if one does."""
        occupant = self._occupants.get(name)
        return None if occupant is None else occupant.slot

    def to_evict(self, name: str, nbytes: int) -> list[str]:
        """Returns the names whose slots must be emptied before these weights are loaded.

        The name's earlier weights go first, unless they are small and there is room for both.
        """
        candidates = sorted(self._occupants, key=lambda other: other != name)
        free_bytes = self._most_bytes - sum(held.nbytes for held in self._occupants.values())
        has_slot = name in self._occupants or len(self._occupants) < self._slot_count
        evicted = []
        for candidate in candidates:
            must_go = candidate == name and self._occupants[name].nbytes > SMALL_BYTES
            if has_slot and free_bytes >= nbytes and not must_go:
                break
            evicted.append(candidate)
            free_bytes += self._occupants[candidate].nbytes
            has_slot = True
        return evicted

    def assign(self, name: str, nbytes: int) -> int:
        """Returns the slot for these weights. Those from `to_evict` must have been released."""
        self._occupants[name] = Occupant(self._slot_for(name), nbytes)
        self.touch(name)
        return self._occupants[name].slot

    def touch(self, name: str) -> None:
        """Makes a name that has a slot the last to be evicted."""
        self._occupants[name] = self._occupants.pop(name)

    def release(self, name: str) -> Occupant:
        """Frees a name's slot, and returns what was in it."""
        return self._occupants.pop(name)

    def _slot_for(self, name: str) -> int:
        if name in self._occupants:
            return self._occupants[name].slot
        taken = {occupant.slot for occupant in self._occupants.values()}
        return min(set(range(self._slot_count)) - taken)
