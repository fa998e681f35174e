"""Sends a dataset's rows (time steps) to a replay server, with a writer for each of its streams.

The writers' ids come from a hash of the rows, and messages always end in the same places. The
server remembers each writer's last message and drops duplicates. So a second import adds nothing,
and an interrupted one carries on.
"""

import contextlib
import dataclasses
import hashlib
import threading
from collections.abc import Iterable
from typing import Any, Self

import numpy as np

from sluice_client.errors import Unavailable
from sluice_client.network import control
from sluice_client.network.compatibility import CompatibilityCheck
from sluice_client.network.connection import Connection
from sluice_client.waiting import Wait
from sluice_client.wire import message
from sluice_client.wire.blocks import KIND
from sluice_client.wire.compression import Compressor
from sluice_client.wire.layout import IS_LAST, Layout, RowKind
from sluice_client.wire.state import WriterState
from sluice_client.writing.outbox import Outbox

from .message_rows import MessageRows
from .progress import Progress

_QUIET_SECONDS = 5.0  # A wait is logged once it has lasted this long.


@dataclasses.dataclass(frozen=True)
class Plan:
    """What an import will send.

    Attributes:
        dataset_id: The hash by which a server knows the dataset.
        message_steps: For each stream, the steps in each of its messages.
        episodes: How many episodes begin in it or, in a `Writer`'s rows, end.
    """

    dataset_id: int
    message_steps: list[list[int]]
    episodes: int

    @property
    def steps(self) -> int:
        """The steps of all streams."""
        return sum(map(sum, self.message_steps))

    def writer_of(self, stream: int) -> int:
        """Returns the id to send a stream as. The ids rise, so an export keeps their order."""
        return (self.dataset_id + stream) % (1 << message.WRITER_BITS)


def plan(messages: Iterable[MessageRows], layout: Layout, checked: Progress) -> Plan:
    """Reads through the rows of every message, to hash them and count steps and episodes."""
    digest = hashlib.sha256()
    is_rows = layout.alignment == "nest"
    if is_rows:
        digest.update(message.encode_layout(layout))
    message_steps: list[list[int]] = []
    episodes = 0
    for part in messages:
        rows = part.rows
        digest.update(len(rows).to_bytes(8, "little") + rows.tobytes())
        if is_rows:  # Transitions are one stream with no gap, and saved replay has their hash.
            digest.update(np.array([part.stream, part.first_row], "<i8").tobytes())
            episodes += np.count_nonzero(rows[IS_LAST])
        else:
            episodes += np.count_nonzero(rows[KIND] == RowKind.RESET.value)
        if part.stream == len(message_steps):
            message_steps.append([])
        message_steps[-1].append(part.steps)
        checked.add(part.steps)
    return Plan(int.from_bytes(digest.digest(), "little"), message_steps, episodes)


class Upload:
    """Sends one stream of a dataset to one server. Use it as a context manager, from one thread.

    Its outbox has a thread that sends and resends the messages. That thread reads only
    `_heartbeat`. Each method blocks, raises `Interrupted` once `stop` is set, and raises
    `WaitTimeout` if the server does not answer for `timeout_seconds`.

    Args:
        address: The server's, as HOST:PORT.
        buffer: The name of the buffer to fill.
        writer: The id to write as, from the dataset's `Plan`.
        layout: The fields of the rows.
        compatibility: Refuses a server whose config or rows differ from these.
        timeout_seconds: How long the server may be out of reach.
        stop: Is set when the user asks the command to stop.
    """

    def __init__(
        self,
        address: str,
        buffer: str,
        writer: int,
        layout: Layout,
        compatibility: CompatibilityCheck,
        timeout_seconds: float,
        stop: threading.Event,
    ) -> None:
        self._address = address
        self._buffer = buffer
        self._writer = writer
        self._layout = layout
        self._stop = stop
        self._compressor = Compressor()
        self._heartbeat: bytes | None = self._encode(sequence_number=0, steps=0, first_row=0)
        self._outbox = Outbox(
            address, writer, compatibility, timeout_seconds, lambda: self._heartbeat, buffer
        )
        self._outbox.start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._outbox.close()

    def received_before(self) -> WriterState:
        """What the server has had of this stream from earlier imports.

        A server lists a writer only once it has had a heartbeat from it, so this waits for that.
        """
        what = f"the server at {self._address} to answer"
        wait = Wait(what, stop=self._stop, quiet_seconds=_QUIET_SECONDS)
        with Connection(self._address, self._buffer) as connection:
            while True:
                with contextlib.suppress(Unavailable):
                    state = control.read_server(connection)
                    if state is not None and self._writer in state.writers:
                        return state.writers[self._writer]
                self._outbox.raise_if_failed()
                wait.pause()

    def send(self, messages: Iterable[MessageRows], after: int, sent: Progress) -> None:
        """Sends the messages numbered above `after`, and blocks until they are durable.

        Messages are numbered from 1. `sent` counts the steps of all, those skipped included.
        """
        sequence_number = 0
        steps = 0
        for sequence_number, part in enumerate(messages, 1):
            sent.add(part.steps)
            steps += part.steps
            if sequence_number > after:
                data = self._encode(sequence_number, steps, part.first_row, part.rows)
                self._outbox.put(sequence_number, data)
                self._outbox.wait_for_room(self._stop, None)
        self.finish(sequence_number + 1, steps)

    def finish(self, sequence_number: int, steps: int) -> None:
        """Tells the server that the writer has closed, and blocks until that is durable.

        Args:
            sequence_number: The number for that last message.
            steps: All the steps of the stream.
        """
        self._heartbeat = None  # One more would bring the writer back to life.
        self._outbox.put(
            sequence_number, self._encode(sequence_number, steps, first_row=0, closed=True)
        )
        # A closed heartbeat only has a busy server list this writer again.
        self._heartbeat = self._encode(sequence_number=0, steps=steps, first_row=0, closed=True)
        self._outbox.wait_until_durable(sequence_number, None, stop=self._stop, what="the dataset")

    def _encode(
        self,
        sequence_number: int,
        steps: int,
        first_row: int,
        rows: Any = (),
        *,
        closed: bool = False,
    ) -> bytes:
        """Encodes a message. `rows` is a structured array, or empty if it is only a header."""
        header = message.Header(
            writer=self._writer,
            name="import-replay",
            sequence_number=sequence_number,
            steps=steps,
            calls=len(rows),
            first_rows=(first_row,),
            layout=message.encode_layout(self._layout),
            closed=closed,
            asks_again=closed,
            imported=True,
        )
        names = rows.dtype.names if len(rows) else ()
        pieces = [np.ascontiguousarray(rows[name]) for name in names]
        if message.is_worth_packing(header, self._layout):
            return message.encode_packed(header, pieces, None, self._compressor)
        return message.encode(header, pieces)
