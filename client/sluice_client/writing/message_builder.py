"""Numbers and encodes the messages of one writer.

A row is one time step of one environment, and a call is one row for each environment of a batch.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from sluice_client.errors import ConfigError
from sluice_client.wire import message
from sluice_client.wire.compression import Compressor
from sluice_client.wire.layout import Layout, RowKind

from .row_buffer import Rows

_STATS_INTERVAL_SECONDS = 0.4
_STEP = RowKind.STEP.value  # Reading an enum's member is slow.


def checked_call_bytes(layout: Layout, envs: int) -> int:
    """Returns the bytes that one row of each of `envs` environments takes in a message.

    Raises:
        ConfigError: No message can hold that much, or that many environments.
    """
    call_bytes = envs * (layout.row_bytes + 1)  # A row's kind takes one byte.
    # Priorities are not counted. Those of one call fit in the room that its header leaves unused.
    limit = message.MAX_MESSAGE_BYTES - message.MAX_HEADER_BYTES
    if call_bytes > limit or not 0 < envs <= message.MAX_ENVS:
        raise ConfigError(
            f"A row from each of the environments ({envs}) takes {call_bytes} bytes in all, but "
            f"a message holds from 1 to {message.MAX_ENVS} environments and at most {limit} bytes "
            "of rows. Use fewer environments for each actor or writer, or smaller observations."
        )
    return call_bytes


class BuiltMessage(NamedTuple):
    """An encoded message, with its header."""

    header: message.Header
    data: bytes


class MessageBuilder:
    """Makes a writer's messages, numbered from 1 so that the server can drop duplicates.

    It compresses those of large rows. The builder is not thread-safe.

    Args:
        read_stats: Returns the figures that the writer reports to the server now and then.

    Attributes:
        name: What the server calls this writer in its log and status.
        sequence_number: The number of the latest message, or 0 before the first.
        steps: The steps in all messages so far. Resets and withheld rows are not steps.
        latest_calls: The calls in the latest message that had any.
    """

    def __init__(
        self, writer_id: int, name: str, layout: Layout, read_stats: Callable[[], dict[str, float]]
    ) -> None:
        self.name = name
        self.sequence_number = 0
        self.steps = 0
        self.latest_calls = 0
        self._writer_id = writer_id
        self._encoded_layout = message.encode_layout(layout)
        self._layout = layout
        self._compressor = Compressor()
        self._read_stats = read_stats
        self._stats_sent_at = 0.0

    def build(
        self,
        rows: Rows,
        first_rows: tuple[int, ...],
        now: float,
        *,
        make_available: bool = False,
        closed: bool = False,
    ) -> BuiltMessage:
        """Returns the next message, which does not count until it is passed to `record`.

        Args:
            first_rows: For each environment, how many rows it had before `rows`.
            make_available: Asks the server to let readers have every row so far.
            closed: Tells the server that this is the writer's last message.
        """
        stats = {}
        # A busy writer sends no heartbeats, so its messages carry the figures.
        if now - self._stats_sent_at >= _STATS_INTERVAL_SECONDS:
            self._stats_sent_at = now
            stats = self._read_stats()
        header = message.Header(
            writer=self._writer_id,
            name=self.name,
            sequence_number=self.sequence_number + 1,
            steps=self.steps + int(np.count_nonzero(rows.kinds == _STEP)),
            calls=len(rows.kinds),
            first_rows=first_rows,
            layout=self._encoded_layout,
            episodes=rows.episodes,
            make_available=make_available,
            closed=closed,
            asks_again=closed,
            stats=stats,
        )
        pieces = [rows.kinds, *rows.pieces]
        if message.is_worth_packing(header, self._layout):
            data = message.encode_packed(header, pieces, rows.priorities, self._compressor)
        else:
            data = message.encode(header, pieces, rows.priorities)
        return BuiltMessage(header, data)

    def record(self, header: message.Header) -> None:
        """Counts the message that was built last. Repeating this changes nothing."""
        self.sequence_number = header.sequence_number
        self.steps = header.steps
        if header.calls:
            self.latest_calls = header.calls

    def heartbeat(self, first_rows: tuple[int, ...], *, closed: bool = False) -> bytes:
        """Returns a message with no rows and no number, which says that the writer is alive.

        If `closed`, it only has the server list the writer again, to report on its last messages.
        """
        header = message.Header(
            writer=self._writer_id,
            name=self.name,
            sequence_number=0,
            steps=self.steps,
            calls=0,
            first_rows=first_rows,
            layout=self._encoded_layout,
            closed=closed,
            asks_again=closed,
            stats=self._read_stats(),
        )
        return message.encode(header, [])
