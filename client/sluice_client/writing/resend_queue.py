"""Decides which of a writer's messages are kept, sent next, sent again and forgotten."""

import collections
from typing import NamedTuple

_MAX_UNSENT = 8
_MAX_UNSENT_IF_PACED = 2
_MAX_KEPT_BYTES = 256 << 20


class _Kept(NamedTuple):
    sequence_number: int
    message: bytes
    total_bytes: int  # Of this message and all before it.


class ResendQueue:
    """Keeps each message until the server reports it durable, so that it can be sent again.

    A message that has been sent may still be lost: on a connection that breaks or falls silent,
    or in a server that restarts before it has saved it. In each case sending starts again from the
    oldest message that is kept. The server drops the numbers that it already has, so it ends with
    every message once and in order.

    The queue does no I/O, and has no lock. One thread at a time may `put`, while one other thread
    makes all other changes. Any thread may read the counts.

    Attributes:
        ingested: The number of the last message that a server has reported to be in its tables.
        durable: The number of the last message that the server has reported saved.
        is_paced: Set it if the buffer holds writers back, so that this one gets less far ahead.
    """

    def __init__(self) -> None:
        self.ingested = 0
        self.durable = 0
        self.is_paced = False
        self._sent: collections.deque[_Kept] = collections.deque()
        self._unsent: collections.deque[_Kept] = collections.deque()
        self._put_bytes = 0
        self._released_bytes = 0
        self._server_id: int | None = None
        self._ingested_by_this_server = 0

    @property
    def kept_count(self) -> int:
        """How many messages are not yet durable, whether or not they have been sent."""
        return len(self._sent) + len(self._unsent)

    @property
    def unsent_count(self) -> int:
        """How many messages are waiting to be sent, or to be sent again."""
        return len(self._unsent)

    @property
    def bytes_under_way(self) -> int:
        """The size of the sent messages that the server has not reported to be in its tables.

        Only the thread that sends may read this.
        """
        ingested = self._ingested_by_this_server
        return sum(len(kept.message) for kept in self._sent if kept.sequence_number > ingested)

    @property
    def is_full(self) -> bool:
        """Whether the writer should wait before it adds more. `put` accepts more regardless."""
        kept_bytes = self._put_bytes - self._released_bytes
        max_unsent = _MAX_UNSENT_IF_PACED if self.is_paced else _MAX_UNSENT
        return len(self._unsent) >= max_unsent or kept_bytes >= _MAX_KEPT_BYTES

    def put(self, sequence_number: int, message: bytes) -> None:
        """Adds a message, whose number must be higher than all before it.

        After an interrupt the last message may be put again, as the server drops the second copy.
        """
        total_bytes = self._put_bytes + len(message)
        self._unsent.append(_Kept(sequence_number, message, total_bytes))
        self._put_bytes = total_bytes

    def next_unsent(self) -> bytes | None:
        """Returns the message to send next, if there is one. It stays next until `mark_sent`."""
        return self._unsent[0].message if self._unsent else None

    def mark_sent(self) -> None:
        """Notes that the message from `next_unsent` has been handed to the connection."""
        self._sent.append(self._unsent.popleft())

    def rewind(self) -> None:
        """Makes every kept message unsent again. Call this when the connection has failed."""
        self._unsent.extendleft(reversed(self._sent))
        self._sent.clear()

    def rewind_if_restarted(self, server_id: int | None) -> bool:
        """Rewinds unless the server that has answered is the one that answered before.

        Args:
            server_id: The id in the server's state, which is new at each start. None stands for
                a server that has no state yet, because it is restoring its tables.

        Returns:
            Whether it rewound.
        """
        if server_id is not None:
            if server_id == self._server_id:
                return False
            self._server_id = server_id
        self._ingested_by_this_server = 0
        self.rewind()
        return True

    def acknowledge(self, *, ingested: int, durable: int) -> None:
        """Takes the server's report on this writer, and forgets the messages that are durable."""
        self.ingested = max(self.ingested, ingested)
        self._ingested_by_this_server = ingested
        self.durable = durable
        # After a rewind, a message can be both durable and unsent.
        for kept in (self._sent, self._unsent):
            while kept and kept[0].sequence_number <= durable:
                self._released_bytes = kept.popleft().total_bytes
