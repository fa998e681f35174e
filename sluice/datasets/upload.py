"""Sends a dataset to a server as the rows of one environment.

The writer's id is a hash of the rows, and messages are always cut in the same places. So the
server's mark for that writer drops a second import, and lets an interrupted one carry on.
"""

import contextlib
import dataclasses
import hashlib
import threading
from collections.abc import Iterable
from typing import Any, Self

import numpy as np

from sluice_client.errors import Unavailable, WaitTimeout
from sluice_client.network import control
from sluice_client.network.compatibility import CompatibilityCheck
from sluice_client.network.connection import Connection
from sluice_client.waiting import Wait
from sluice_client.wire import message
from sluice_client.wire.blocks import KIND
from sluice_client.wire.layout import Layout, RowKind
from sluice_client.wire.state import WriterState
from sluice_client.writing.outbox import Outbox

from .progress import Progress


@dataclasses.dataclass(frozen=True)
class Plan:
    writer: int
    message_steps: list[int]


def plan(parts: Iterable[np.ndarray]) -> Plan:
    digest, steps = hashlib.sha256(), []
    for rows in parts:
        digest.update(len(rows).to_bytes(8, "little") + rows.tobytes())
        steps.append(_count_steps(rows))
    return Plan(int.from_bytes(digest.digest(), "little") % (1 << message.WRITER_BITS), steps)


def _count_steps(rows: np.ndarray) -> int:
    return np.count_nonzero(rows[KIND] == RowKind.STEP.value)


class Upload:
    def __init__(
        self,
        address: str,
        writer: int,
        layout: Layout,
        agreement: CompatibilityCheck,
        timeout_seconds: float,
        stop: threading.Event,
    ) -> None:
        self._address, self._writer, self._layout, self._stop = address, writer, layout, stop
        self._heartbeat: bytes | None = self._message(sequence=0, steps=0, first_row=0)
        self._outbox = Outbox(address, writer, agreement, timeout_seconds, lambda: self._heartbeat)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._outbox.close()

    def received_before(self) -> WriterState:
        """What the server has had of these rows. It tells only once it hears a heartbeat."""
        wait = self._wait("answer")
        with Connection(self._address) as connection:
            while True:
                with contextlib.suppress(Unavailable):
                    state = control.read_server(connection)
                    if state is not None and self._writer in state.writers:
                        return state.writers[self._writer]
                self._outbox.wait_for_room(self._stop, None)
                wait.pause()

    def send(self, parts: Iterable[np.ndarray], after: int, sent: Progress) -> None:
        """Sends the messages numbered above `after`, and blocks until they are durable."""
        sequence = first_row = 0
        for sequence, rows in enumerate(parts, 1):
            sent.add(_count_steps(rows))
            if sequence > after:
                self._outbox.put(sequence, self._message(sequence, sent.steps, first_row, rows))
                self._outbox.wait_for_room(self._stop, None)
            first_row += len(rows)
        self.finish(sequence + 1, sent.steps)

    def finish(self, sequence: int, steps: int) -> None:
        self._heartbeat = None  # One more would bring the writer back to life.
        self._outbox.put(sequence, self._message(sequence, steps, first_row=0, closed=True))
        wait = self._wait("save the dataset")
        while True:  # In short turns, since the outbox's own wait does not end at Ctrl-C.
            with contextlib.suppress(WaitTimeout):
                self._outbox.wait_until_durable(sequence, 0.5)
                return
            self._outbox.wait_for_room(self._stop, None)
            wait.check()

    def _wait(self, what: str) -> Wait:
        return Wait(f"the server at {self._address} to {what}", stop=self._stop, quiet_seconds=5.0)

    def _message(
        self, sequence: int, steps: int, first_row: int, rows: Any = (), *, closed: bool = False
    ) -> bytes:
        header = message.Header(
            writer=self._writer,
            name="import-replay",
            sequence=sequence,
            steps=steps,
            calls=len(rows),
            first_rows=(first_row,),
            layout=message.encode_layout(self._layout),
            closed=closed,
            imported=True,
        )
        names = rows.dtype.names if len(rows) else ()
        return message.encode(header, [np.ascontiguousarray(rows[name]) for name in names])
