"""Holds copies of a writer's rows until they are sent, and finds the rows that must not be sent.

A row is one time step of one environment.
"""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from sluice_client.wire.layout import Layout, RowKind, first_not_finite
from sluice_client.wire.message import Episode

# Reading an enum's member is slow.
_IDLE = RowKind.IDLE.value
_GAP = RowKind.GAP.value

_NO_PRIORITY = np.float32(np.nan).tobytes()


class WithheldRow(NamedTuple):
    """Where a NaN or an infinity was found."""

    field: str
    env: int
    row: int  # Counted from 0, over all the rows that this environment has had.


class Rows(NamedTuple):
    """The contents of one message."""

    kinds: np.ndarray  # A `RowKind` for each row, with shape [calls, envs].
    pieces: list[Any]  # Bytes or arrays which, joined, are the layout's columns one after another.
    episodes: tuple[Episode, ...]  # The episodes that ended in these rows.
    first_withheld: WithheldRow | None
    row_counts: np.ndarray  # For each environment, how many rows it has had, with these.
    priorities: np.ndarray | None  # Of shape [calls, envs], with NaN where a row was given none.


class RowBuffer:
    """The calls that a writer has had since its last message.

    A call is one row for each environment of a batch. The buffer is not thread-safe.

    Attributes:
        call_count: How many calls it holds. After an interrupt in `add` it may be too low.
    """

    def __init__(self, layout: Layout, envs: int) -> None:
        self.call_count = 0
        self._fields = layout.fields
        self._envs = envs
        # For each `add`: the kinds, then every field, then the priorities if it had any. They are
        # one tuple so that an interrupt cannot part rows from their priorities.
        self._calls: list[tuple[bytes, ...]] = []
        self._episodes: list[Episode] = []
        self._earlier_rows = np.zeros(envs, np.int64)

    @property
    def is_empty(self) -> bool:
        """Whether no call is waiting to be sent."""
        return not self._calls

    @property
    def first_rows(self) -> tuple[int, ...]:
        """For each environment, how many rows it had before those in the buffer."""
        return tuple(self._earlier_rows.tolist())

    def add(
        self,
        kinds: np.ndarray,
        values: Iterable[np.ndarray],
        episodes: Sequence[Episode],
        call_count: int = 1,
    ) -> int:
        """Copies calls, and returns how many the buffer then holds.

        This is the hottest path in Sluice, so it checks nothing: `values` must have an array for
        each field of the layout, of that field's dtype, with the field's values for each call and
        environment. One more array may follow them, with each row's priority as float32.
        """
        # This is NumPy's cheapest copy.
        self._calls.append((kinds.tobytes(), *map(np.ndarray.tobytes, values)))
        if episodes:
            self._episodes += episodes
        self.call_count += call_count
        return self.call_count

    def gather(self) -> Rows:
        """Returns the buffered rows, field by field. They stay in the buffer until `release`.

        A row whose observation or reward is not finite gets the kind `GAP`, so that no reader
        trains on it.
        """
        kind_bytes = bytearray().join([call[0] for call in self._calls])
        outer_shape = (len(kind_bytes) // self._envs, self._envs)
        kinds = np.frombuffer(kind_bytes, np.uint8).reshape(outer_shape)
        pieces: list[Any] = []
        columns_to_check: dict[str, np.ndarray] = {}
        for place, field in enumerate(self._fields, 1):
            values = [call[place] for call in self._calls]
            if field.must_be_finite:
                shape = outer_shape + field.shape
                column: np.ndarray = np.ndarray(shape, field.dtype, b"".join(values))
                columns_to_check[field.name] = column
                pieces.append(column)
            else:  # Other fields, such as frames, are copied only into the message.
                pieces += values
        first_withheld = self._withhold_not_finite(kinds, columns_to_check)
        row_counts = self._earlier_rows + (kinds != _IDLE).sum(axis=0)
        priorities = self._gather_priorities(outer_shape)
        return Rows(kinds, pieces, tuple(self._episodes), first_withheld, row_counts, priorities)

    def release(self, rows: Rows) -> None:
        """Empties the buffer, once the `rows` that `gather` returned are safely in a message.

        It may be repeated until the next `add`.
        """
        self._earlier_rows = rows.row_counts
        self._calls = []
        self.call_count = 0
        self._episodes = []

    def _gather_priorities(self, shape: tuple[int, int]) -> np.ndarray | None:
        """Returns each row's priority, or NaN for none. Returns None if no row has one."""
        place = 1 + len(self._fields)
        if max(map(len, self._calls), default=place) == place:
            return None
        # A call's kinds take one byte for each of its rows.
        pieces = [
            call[place] if len(call) > place else _NO_PRIORITY * len(call[0])
            for call in self._calls
        ]
        return np.ndarray(shape, np.float32, b"".join(pieces))

    def _withhold_not_finite(
        self, kinds: np.ndarray, columns: dict[str, np.ndarray]
    ) -> WithheldRow | None:
        """Marks the rows that are not finite as gaps in `kinds`, and returns the first of them."""
        found = first_not_finite(self._fields, columns, outer_rank=2)
        if found is None:
            return None
        is_withheld = found.rows & (kinds != _IDLE)
        if not is_withheld.any():
            return None
        kinds[is_withheld] = _GAP
        call, env = np.argwhere(is_withheld)[0].tolist()
        first_row = {name: column[call, env] for name, column in columns.items()}
        in_first_row = first_not_finite(self._fields, first_row, outer_rank=0)
        assert in_first_row is not None
        row = self._earlier_rows[env] + np.count_nonzero(kinds[:call, env] != _IDLE)
        return WithheldRow(in_first_row.field_name, env, int(row))
