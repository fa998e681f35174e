"""Keeps a small Reverb queue filled with draws, so that readers can sample a buffer on disk.

Reverb confirms an insert into a full queue only when a reader has taken an item. So the number of
unconfirmed inserts tells the feeder how many draws to make, and it reads nothing while nobody does.
"""

import threading
from collections.abc import Callable, Iterable, Iterator

from sluice_client.network.connection import Connection
from sluice_client.waiting import Wait

from ..backend.tables import DRAWS_IN_TABLE

_SEND_BYTES = 256 << 10
_CHECK_SECONDS = 0.2  # How often a wait looks whether the feeder should end.
_EMPTY_SECONDS = 0.02  # How long it pauses when there is nothing to draw.
_DISCARD_TIMEOUT_SECONDS = 60.0


class Feeder:
    """Sends draws to one table as fast as its readers take them.

    One thread calls `run`, and any other may use the remaining members. `_sending` is held while
    draws are made and queued for the network, so that `discard` misses none.

    Args:
        connection: To this server's own Reverb.
        table: The table's name.
        draw: Makes up to so many draws, and yields a serialized `InsertRequest` for each.

    Attributes:
        most_unconfirmed: How many draws may wait for a place in the table. With 0, it makes none.
    """

    def __init__(
        self, connection: Connection, table: str, draw: Callable[[int], Iterable[bytes]]
    ) -> None:
        self.most_unconfirmed = 0
        self._connection = connection
        self._table = table
        self._draw = draw
        self._stream = connection.open_inserts()  # It ends with the connection.
        self._sending = threading.Lock()
        self._ended = threading.Event()

    @property
    def draws_ahead(self) -> int:
        """The most draws that have been made and not yet taken, at any time."""
        return self.most_unconfirmed + DRAWS_IN_TABLE

    def run(self) -> None:
        """Feeds the table until `end`. Raises `SluiceError` if the disk or Reverb fails."""
        while not self._ended.is_set():
            has_room = self._stream.wait(_CHECK_SECONDS, most_pending=self.most_unconfirmed // 2)
            if has_room and not self._top_up():
                self._ended.wait(_EMPTY_SECONDS)

    def end(self) -> None:
        """Has `run` return soon."""
        self._ended.set()

    def discard(self) -> None:
        """Waits until every draw so far is gone. Call it only when there is nothing to draw."""
        with self._sending:
            pass  # Any draws that were being made have now been queued.
        wait = Wait(f"Reverb to empty {self._table}")
        has_arrived = False
        while not has_arrived:
            wait.check()
            has_arrived = self._stream.wait(timeout_seconds=0)
            list(self._connection.draw(self._table, self.draws_ahead, _DISCARD_TIMEOUT_SECONDS))

    def _top_up(self) -> bool:
        """Returns whether it sent anything."""
        has_sent = False
        with self._sending:
            for requests in _in_groups(self._draw(self.most_unconfirmed - self._stream.pending)):
                self._stream.send_serialized(b"".join(requests), item_count=len(requests))
                has_sent = True
        return has_sent


def _in_groups(requests: Iterable[bytes]) -> Iterator[list[bytes]]:
    """Yields small requests together, since each send costs more than making one of them."""
    group = []
    group_bytes = 0
    for request in requests:
        group.append(request)
        group_bytes += len(request)
        if group_bytes >= _SEND_BYTES:
            yield group
            group = []
            group_bytes = 0
    if group:
        yield group
