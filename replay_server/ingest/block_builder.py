"""Packs rows so that they take no more memory than their bytes, and unpacks them into blocks.

A row is one time step of one environment, and a block is a run of one environment's rows, padded to
a fixed length. A server may wait for the blocks of thousands of environments to fill, so it holds
only the rows that have come, and pads a block when it is stored.
"""

import numpy as np

from sluice_client.errors import DataError
from sluice_client.wire.blocks import CONTEXT, INDEX, KIND, PADDING, SOURCE, BlockFormat
from sluice_client.wire.layout import IS_LAST, RowKind
from sluice_client.wire.message import Message

from ..store.interface import RowNotes

NOTES_BYTES = 12  # What a packed row has for its arrival number and its priority.


class LooseRows:
    """Successive rows of one environment, as views of a message's columns.

    Like packed rows that are viewed as records, they give a column for the name of each part.
    """

    def __init__(self, parts: dict[str, np.ndarray]) -> None:
        self._parts = parts

    def __len__(self) -> int:
        return len(self._parts["arrival"])

    def __getitem__(self, part: str) -> np.ndarray:
        return self._parts[part]

    def between(self, start: int, end: int) -> "LooseRows":
        """Returns the rows from `start` up to `end`."""
        return LooseRows({part: column[start:end] for part, column in self._parts.items()})


class BlockBuilder:
    """Converts between a message's columns, packed rows and a block's columns.

    A packed row is the row's kind, in one byte, the bytes of each of its fields, and its notes.

    Attributes:
        block_format: The format of the blocks that it builds.
        row_bytes: The size of one packed row.
        notes: Those of the block that was built last.

    Raises:
        DataError: NumPy cannot hold a field of the layout.
    """

    def __init__(self, block_format: BlockFormat) -> None:
        self.block_format = block_format
        fields = block_format.layout.fields
        self._names = [KIND, *(field.name for field in fields)]
        try:
            # NumPy numbers these fields itself, since it cannot take every name that a layout can.
            parts = [("", field.dtype, field.shape) for field in fields]
            notes = [("arrival", "int64", ()), ("priority", "float32", ())]
            self._row_dtype = np.dtype([("", "uint8", ()), *parts, *notes])
            self._columns = {
                field.name: np.zeros((block_format.rows, *field.shape), field.dtype)
                for field in block_format.fields
            }
        except (ValueError, OverflowError) as error:
            raise DataError(f"one of its fields has an impossible shape: {error}") from None
        self.row_bytes = self._row_dtype.itemsize
        self.notes = RowNotes(
            arrivals=np.zeros(block_format.rows, np.int64),
            priorities=np.zeros(block_format.rows, np.float32),
        )
        self._parts = list(zip(self._names, self._row_dtype.names or (), strict=False))
        self._columns[CONTEXT][: block_format.context] = True
        self._filled = range(block_format.rows)  # The positions that may not be padding.

    def pack(self, message: Message, arrivals: np.ndarray, envs: slice) -> np.ndarray:
        """Returns the rows of some of a message's environments, as bytes: [envs, calls, bytes].

        `arrivals` has the arrival numbers of all of the message's rows, as [calls, envs].
        """
        columns = {KIND: message.kinds, **message.columns}
        calls, env_count = message.kinds[:, envs].shape
        packed = np.empty((env_count, calls, self.row_bytes), np.uint8)
        rows = packed.view(self._row_dtype)[..., 0].T  # [calls, envs]
        for name, part in self._parts:
            rows[part] = columns[name][:, envs]
        rows["arrival"] = arrivals[:, envs]
        rows["priority"] = np.nan if message.priorities is None else message.priorities[:, envs]
        return packed

    def view(self, message: Message, arrivals: np.ndarray, env: int) -> LooseRows:
        """Returns the rows of one of a message's environments, as `pack` does but with no copy."""
        columns = {KIND: message.kinds, **message.columns}
        parts = {part: columns[name][:, env] for name, part in self._parts}
        parts["arrival"] = arrivals[:, env]
        if message.priorities is None:
            parts["priority"] = np.full(len(arrivals), np.nan, np.float32)
        else:
            parts["priority"] = message.priorities[:, env]
        return LooseRows(parts)

    def pack_loose(self, rows: LooseRows) -> np.ndarray:
        """Returns the rows as bytes: [rows, bytes]."""
        packed = np.empty((len(rows), self.row_bytes), np.uint8)
        records = packed.view(self._row_dtype)[:, 0]
        for part in self._row_dtype.names or ():
            records[part] = rows[part]
        return packed

    def build(
        self, rows: bytearray | LooseRows, context_rows: int, source: int, end_index: int
    ) -> dict[str, np.ndarray]:
        """Returns the columns of a block, which hold only until the next call.

        Args:
            rows: Successive rows of one environment, packed or loose.
            context_rows: How many of the first of them an earlier block owns.
            source: The writer and the environment, as `source_id` joins them.
            end_index: The number of the row after the last.
        """
        records: LooseRows | np.ndarray
        records = rows if isinstance(rows, LooseRows) else np.frombuffer(rows, self._row_dtype)
        start = self.block_format.context - context_rows
        end = start + len(records)
        self._pad(self._filled.start, start)
        self._pad(end, self._filled.stop)
        self._filled = range(start, end)
        for name, part in self._parts:
            self._columns[name][start:end] = records[part]
        self._columns[INDEX][start:end] = np.arange(end_index - len(records), end_index)
        self._columns[SOURCE][:] = source
        self.notes.arrivals[start:end] = records["arrival"]
        self.notes.priorities[start:end] = records["priority"]
        return self._columns

    def ends_episode(self, packed: bytearray) -> bool:
        """Whether a `Writer` marked the last of these rows as the last of its episode."""
        part = dict(self._parts).get(IS_LAST)
        return part is not None and bool(np.frombuffer(packed, self._row_dtype)[part][-1])

    def mark_episode_end_before_rows(self) -> None:
        """Marks the padding before the last block's first row, if it has any, as an episode's end.

        A reader has no other way to tell that a `Writer`'s row begins an episode.
        """
        start = self._filled.start
        if start:
            self._columns[IS_LAST][start - 1] = True
            self._filled = range(start - 1, self._filled.stop)

    def _pad(self, start: int, end: int) -> None:
        if start < end:
            for name in self._names:
                self._columns[name][start:end] = 0
            self._columns[INDEX][start:end] = PADDING
            self.notes.arrivals[start:end] = 0
            self._columns[KIND][start:end] = RowKind.IDLE.value
