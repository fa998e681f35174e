"""Remembers which rows the normalization table has given out, so that a restart repeats none.

That table is read once, but the journal from which a server restores holds its rows whether they
were read or not. A row is one time step of one environment, and a source is one environment of one
writer. The table gives out each source's rows in order, so one mark for each source says how far
its readers have got.

Reverb does not tell the server of a read as it happens. So the marks are known only after an
orderly stop, and after a crash every restored row counts as read.
"""

import logging
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from sluice_client.errors import DataError
from sluice_client.wire.blocks import CONTEXT, INDEX, KIND, PADDING, SOURCE, BlockFormat
from sluice_client.wire.layout import RowKind
from sluice_core.runs import storage

from .interface import Block, RowRange

_log = logging.getLogger("sluice")

VERSION = 1
FILE = "normalization.json"

_Marks = dict[int, int]  # By source, the number of its first row that has not been read.


class ReadMarks:
    """Decides which rows of each block go to the normalization table, and saves how far it is read.

    Args:
        folder: Where the marks are saved, and loaded from at once.
    """

    def __init__(self, folder: Path) -> None:
        self._path = folder / FILE
        self._loaded = self._load()  # None if they are not known.
        self._next_rows: _Marks = {}  # By source, the first row that has been in no block yet.
        self._is_restoring = True
        self._has_new_rows = False
        self._file_says_unknown = False

    def unread_part(self, block: Block, block_format: BlockFormat) -> Block | None:
        """The block without the rows that were read before the restart, or None if all were.

        Call it for every block, before readers can have it. Raises `SluiceError` if it cannot
        write.
        """
        rows = block.rows
        self._next_rows[rows.source] = rows.last + 1
        first_unread = rows.first
        if not self._is_restoring:
            self._has_new_rows = True
        elif self._loaded is None:
            return None
        else:
            first_unread = self._loaded.get(rows.source, rows.first)
        if first_unread > rows.last:
            return None
        if not self._file_says_unknown:  # A reader may now take rows, and the server may crash.
            self._write(None)
        if first_unread <= rows.first:
            return block
        return _without_first_rows(block, first_unread - rows.first, block_format)

    def finish_restoring(self) -> None:
        """Notes that every later block has new rows."""
        self._is_restoring = False
        if self._loaded is None and self._next_rows:
            _log.warning(
                "The server did not stop in order, so it is not known which steps were read from "
                "normalization_table. That table starts empty, and training_table has them all."
            )

    def save(self, unread: Iterable[RowRange], *, any_was_read: bool) -> None:
        """Writes the marks. Call it last, when the table can give out nothing more.

        Args:
            unread: The rows of the blocks that were left in the table.
            any_was_read: Whether the table has given out a block since the start.

        Raises:
            SluiceError: The file cannot be written.
        """
        if self._loaded is not None and not any_was_read and not self._has_new_rows:
            # A start alone changes nothing, even if its capacity had no room for all unread rows.
            if self._file_says_unknown:
                self._write(self._loaded)
            return
        marks = dict(self._next_rows)
        for rows in unread:
            marks[rows.source] = min(marks[rows.source], rows.first)
        self._write(marks)

    def _load(self) -> _Marks | None:
        if not self._path.exists():
            return {}
        try:
            pairs = storage.read_record(self._path, VERSION)["first_unread_rows"]
        except DataError as error:
            kept_as = storage.set_aside(self._path)
            _log.warning("Saved replay is damaged: %s. Kept the file as %s.", error, kept_as)
            self._write(None)
            return None
        return None if pairs is None else dict(pairs)

    def _write(self, marks: _Marks | None) -> None:
        pairs = None if marks is None else list(marks.items())
        storage.write_record(self._path, VERSION, {"first_unread_rows": pairs})
        self._file_says_unknown = marks is None


def _without_first_rows(block: Block, count: int, block_format: BlockFormat) -> Block:
    """A copy of the block that begins `count` rows later, with the context that it has there."""
    columns = {}
    for field, column in zip(block_format.fields, block.columns, strict=True):
        if field.name in (SOURCE, CONTEXT):
            columns[field.name] = column
        else:
            columns[field.name] = np.concatenate([column[count:], np.zeros_like(column[:count])])
    columns[INDEX][-count:] = PADDING
    columns[KIND][-count:] = RowKind.IDLE.value
    own_kinds = columns[KIND][block_format.context :]
    return block._replace(
        columns=list(columns.values()),
        steps=np.count_nonzero(own_kinds == RowKind.STEP.value),
        rows=block.rows._replace(first=block.rows.first + count),
    )
