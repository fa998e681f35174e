"""Cuts each environment's stream of rows into blocks."""

from collections.abc import Callable, Sequence

import numpy as np

from sluice_client.wire.blocks import CONTEXT, INDEX, KIND, PADDING, SOURCE, BlockFormat, source_id
from sluice_client.wire.layout import RowKind
from sluice_client.wire.message import Message

from .block_priorities import Rows

# Takes a block's columns, its steps, its rows and the key of the block that it replaces.
# Gives its key.
Sink = Callable[[Sequence[np.ndarray], int, Rows, int | None], int]


class _Lane:
    """The open block of one environment."""

    def __init__(self, blocks: BlockFormat, source: int, sink: Sink) -> None:
        self._context, self._length, self._sink = blocks.context, blocks.length, sink
        self._columns = {f.name: np.zeros((blocks.rows, *f.shape), f.dtype) for f in blocks.fields}
        self._columns[SOURCE][:] = self._source = source
        self._columns[CONTEXT][: blocks.context] = True
        self._moving = [c for name, c in self._columns.items() if name not in (SOURCE, CONTEXT)]
        self._next_index = 0
        self._filled = 0
        self._shown = 0  # How many of the filled rows a table has, in the block with `_key`.
        self._key: int | None = None
        self._clear(0)

    def add(self, first_index: int, rows: dict[str, np.ndarray]) -> None:
        if first_index != self._next_index:
            self.finish()
            self._clear(0)  # No window may span the missing rows.
        count, done = len(rows[KIND]), 0
        while done < count:
            start = self._context + self._filled
            taken = min(count - done, self._length - self._filled)
            for name, column in rows.items():
                self._columns[name][start : start + taken] = column[done : done + taken]
            index = first_index + done
            self._columns[INDEX][start : start + taken] = np.arange(index, index + taken)
            self._filled += taken
            done += taken
            if self._filled == self._length:
                self.finish()
        self._next_index = first_index + count

    def show(self) -> None:
        """Puts the open block in the tables as it is. A fuller one will replace it."""
        if self._filled > self._shown:
            self._clear(self._context + self._filled)
            steps = np.count_nonzero(self._columns[KIND][self._context :] == RowKind.STEP.value)
            first = int(self._columns[INDEX][self._context])
            rows = (self._source, first, first + self._filled - 1)
            self._key = self._sink(list(self._columns.values()), steps, rows, self._key)
            self._shown = self._filled

    def finish(self) -> None:
        """Puts the open block in the tables for good, and opens the next."""
        self.show()
        for column in self._moving:
            column[: self._context] = column[self._filled : self._filled + self._context]
        self._filled, self._shown, self._key = 0, 0, None

    def _clear(self, start: int) -> None:
        if start < self._context + self._length:
            for column in self._moving:
                column[start:] = 0
            self._columns[INDEX][start:] = PADDING
            self._columns[KIND][start:] = RowKind.IDLE.value


class Cutter:
    def __init__(self, blocks: BlockFormat, sink: Sink, *, replaceable: bool) -> None:
        """A block is `replaceable` unless a reader may have consumed it."""
        self.blocks = blocks
        self._sink = sink
        self._replaceable = replaceable
        self._lanes: dict[int, dict[int, _Lane]] = {}

    def add(self, message: Message) -> None:
        if not message.header.calls:
            return
        writer = message.header.writer
        lanes = self._lanes.setdefault(writer, {})
        columns = {KIND: message.kinds, **message.columns}
        ragged = message.kinds.max(axis=0) >= RowKind.IDLE.value
        for env, first_index in enumerate(message.header.first_rows):
            if env not in lanes:
                lanes[env] = _Lane(self.blocks, source_id(writer, env), self._sink)
            rows = {name: column[:, env] for name, column in columns.items()}
            if ragged[env]:
                _add_ragged(lanes[env], first_index, rows)
            else:
                lanes[env].add(first_index, rows)

    def cut(self, writer: int) -> None:
        """Makes all of a writer's rows available."""
        for lane in self._lanes.get(writer, {}).values():
            if self._replaceable:
                lane.show()
            else:
                lane.finish()

    def forget(self, writer: int) -> None:
        self.cut(writer)
        self._lanes.pop(writer, None)


def _add_ragged(lane: _Lane, first_index: int, rows: dict[str, np.ndarray]) -> None:
    """An idle call has no row. A withheld row has a number, so the lane sees that it is missing."""
    calls = np.flatnonzero(rows[KIND] != RowKind.IDLE.value)
    gaps = np.flatnonzero(rows[KIND][calls] == RowKind.GAP.value).tolist()
    for start, end in zip([0, *(gap + 1 for gap in gaps)], [*gaps, len(calls)], strict=True):
        if start < end:
            lane.add(first_index + start, {k: v[calls[start:end]] for k, v in rows.items()})
