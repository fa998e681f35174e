"""Puts weights into slots, the one-item Reverb tables from which clients fetch them."""

import itertools
import time
from collections.abc import Iterable
from typing import NamedTuple

import msgspec
import numpy as np

from sluice_client.errors import SluiceError
from sluice_client.network.connection import Connection
from sluice_client.waiting import Wait
from sluice_client.wire import chunks, reverb_protocol
from sluice_client.wire.tables import WEIGHTS_SLOTS
from sluice_client.wire.weights import Label

from .slot_plan import SlotPlan

_POLL_SECONDS = 0.5
_RESERVED_SECONDS = 1.0  # The longest that a slot waits for the client that asked for it.


class _Reservation(NamedTuple):
    until: float
    earlier_fetches: int


class Slots:
    """A cache of weights in Reverb's memory. It belongs to one thread.

    Its methods block until Reverb has done what they say, and raise `Unavailable` if it has failed.

    Args:
        connection: Leads to this server's own tables.
        most_bytes: The size that all the weights in slots may have together.
    """

    def __init__(self, connection: Connection, most_bytes: int) -> None:
        self._connection = connection
        self._plan = SlotPlan(len(WEIGHTS_SLOTS), most_bytes)
        self._stream = connection.open_inserts()  # It ends with the connection.
        self._item_keys: dict[int, int] = {}  # By slot.
        self._reservations: dict[int, _Reservation] = {}  # By slot.

    def slot_of(self, name: str) -> int | None:
        """Returns the slot that has this name's weights, if one does."""
        return self._plan.slot_of(name)

    def load(self, label: Label, pieces: Iterable[bytes]) -> None:
        """Puts weights into a slot, in place of the name's earlier ones, and evicts others to fit.

        If `pieces` raises a `SluiceError`, this passes it on, and the name is left with no slot.
        """
        for name in self._plan.to_evict(label.name, label.packed_bytes):
            self._evict(name)
        slot = self._plan.assign(label.name, label.packed_bytes)
        parts = itertools.chain([msgspec.json.encode(label)], pieces)
        try:
            self._item_keys[slot] = self._insert(WEIGHTS_SLOTS[slot], parts)
        except SluiceError:
            self._stream.close()  # Reverb holds the chunks so far for as long as their stream.
            self._stream = self._connection.open_inserts()
            self._evict(label.name)
            raise

    def reserve(self, name: str) -> None:
        """Keeps a name in its slot until a client has begun to fetch it, or for a second.

        Otherwise clients that want more than fits could evict each other's weights for ever.
        """
        slot = self._plan.slot_of(name)
        if slot is not None:
            self._plan.touch(name)
            until = time.monotonic() + _RESERVED_SECONDS
            self._reservations[slot] = _Reservation(until, self._count_fetches(slot))

    def _evict(self, name: str) -> None:
        slot = self._plan.release(name)
        reservation = self._reservations.pop(slot, None)
        if reservation is not None:
            wait = Wait(f"a client to fetch the weights {name!r}")
            while (
                time.monotonic() < reservation.until
                and self._count_fetches(slot) == reservation.earlier_fetches
            ):
                wait.pause()
        if slot in self._item_keys:
            self._connection.delete(WEIGHTS_SLOTS[slot], [self._item_keys.pop(slot)])

    def _count_fetches(self, slot: int) -> int:
        return self._connection.tables()[WEIGHTS_SLOTS[slot]].limiter.samples.completed

    def _insert(self, table: str, parts: Iterable[bytes]) -> int:
        """Inserts one item with a chunk for each part, and returns its key."""
        wait = Wait("Reverb to take the weights", quiet_seconds=60.0)
        last_request = reverb_protocol.InsertRequest()
        item = last_request.items.add(key=chunks.new_key(), table=table, priority=1.0)
        slices = item.trajectory.columns.add().slices
        for number, part in enumerate(parts):
            request = reverb_protocol.InsertRequest()
            chunk = request.chunks.add()
            chunks.fill_chunk(chunk, [np.array([part], dtype=object)], start=number)
            slices.add(chunk_key=chunk.key, length=1)
            while not self._stream.wait_for_room(_POLL_SECONDS):
                wait.check()
            self._stream.send(request)
        self._stream.send(last_request)
        while not self._stream.wait(_POLL_SECONDS):
            wait.check()
        return item.key
