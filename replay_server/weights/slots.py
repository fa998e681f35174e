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

from .. import process_memory
from .slot_plan import SMALL_BYTES, SlotPlan

_POLL_SECONDS = 0.5
_BYTES_BETWEEN_RELEASES = 64 << 20  # Of evicted weights, before memory goes back to the system.
# Reverb frees a removed item only in the course of later calls to its table, one for each call.
_INSERTS_TO_FREE = 6
_EMPTY_LABEL = msgspec.json.encode(Label(name="", version=0, packed_bytes=0))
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
        self._evicted_bytes = 0  # Since memory was last given back to the system.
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
            self._insert(slot, parts)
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
        slot, nbytes = self._plan.release(name)
        self._await_reserved_fetch(slot)
        for _ in range(_INSERTS_TO_FREE if nbytes > SMALL_BYTES else 1):
            self._insert(slot, [_EMPTY_LABEL])
        # Each of gRPC's threads has a heap of its own, so the next load may not reuse this memory.
        self._evicted_bytes += nbytes
        if self._evicted_bytes >= _BYTES_BETWEEN_RELEASES:
            self._evicted_bytes = 0
            process_memory.release_free_pages()

    def _await_reserved_fetch(self, slot: int) -> None:
        reservation = self._reservations.pop(slot, None)
        if reservation is None:
            return
        wait = Wait("a client to fetch the weights that it asked for")
        while (
            time.monotonic() < reservation.until
            and self._count_fetches(slot) == reservation.earlier_fetches
        ):
            wait.pause()

    def _count_fetches(self, slot: int) -> int:
        return self._connection.tables()[WEIGHTS_SLOTS[slot]].limiter.samples.completed

    def _insert(self, slot: int, parts: Iterable[bytes]) -> None:
        """Replaces a slot's item with one that has a chunk for each part."""
        wait = Wait("Reverb to take the weights", quiet_seconds=60.0)
        last_request = reverb_protocol.InsertRequest()
        item = last_request.items.add(key=chunks.new_key(), table=WEIGHTS_SLOTS[slot], priority=1)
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
        self._stream.wait_until_confirmed(wait)
