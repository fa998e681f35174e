"""Remembers which rows the normalization table has given out, so that a restart repeats none.

That table is read once, but the journal from which a server restores holds its rows whether they
were read or not. A row is one time step of one environment, and a source is one environment of one
writer. The table gives out each source's rows in order, so one position for each source says how
far its readers have got. Only the sources with unread rows have a position, so their number does
not grow with the number of writers that there have been.

Reverb does not tell the server of a read as it happens. So the positions are known only after an
orderly stop, and after a crash every restored row counts as read.
"""

import logging
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from sluice_client.errors import DataError
from sluice_client.wire.blocks import CONTEXT, INDEX, KIND, PADDING, SOURCE, BlockFormat
from sluice_client.wire.layout import RowKind
from sluice_core.runs import storage

from .interface import Block, RowRange

_log = logging.getLogger("sluice")

VERSION = 1
FILE = "normalization.json"


class _Positions(NamedTuple):
    first_unread_rows: dict[int, int]  # By source.
    others_are_read: bool  # Whether a source with no position has had all its rows read, or none.


class ReadPositions:
    """Decides which rows of each block go to the normalization table, and saves how far it is read.

    Args:
        folder: Where the positions are saved, and loaded from at once.
    """

    def __init__(self, folder: Path) -> None:
        self._path = folder / FILE
        self._loaded = self._load()  # None if they are not known.
        self._has_had_rows = False
        self._is_restoring = True
        self._has_new_rows = False
        self._file_says_unknown = False

    def unread_part(self, block: Block, block_format: BlockFormat) -> Block | None:
        """The block without the rows that were read before the restart, or None if all were.

        Call it for every block, before readers can have it. Raises `SluiceError` if it cannot
        write.
        """
        rows = block.rows
        self._has_had_rows = True
        first_unread = rows.first
        if not self._is_restoring:
            self._has_new_rows = True
        elif self._loaded is None:
            return None
        else:
            without_position = rows.last + 1 if self._loaded.others_are_read else rows.first
            first_unread = self._loaded.first_unread_rows.get(rows.source, without_position)
        if first_unread > rows.last:
            return None
        if not self._file_says_unknown:  # A reader may now take rows, and the server may crash.
            self._write(None)
        if first_unread <= rows.first:
            return block
        return without_first_rows(block, first_unread - rows.first, block_format)

    def finish_restoring(self) -> None:
        """Notes that every later block has new rows."""
        self._is_restoring = False
        if self._loaded is None and self._has_had_rows:
            _log.warning(
                "The server did not stop in order, so it is not known which steps were read from "
                "normalization_table. That table starts empty, and training_table has them all."
            )

    def save(self, unread: Iterable[RowRange], *, any_was_read: bool) -> None:
        """Writes the positions. Call it last, once the table has had every row and is empty.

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
        first_rows: dict[int, int] = {}
        for rows in unread:
            first_rows[rows.source] = min(first_rows.get(rows.source, rows.first), rows.first)
        self._write(_Positions(first_rows, others_are_read=True))

    def _load(self) -> _Positions | None:
        if not self._path.exists():
            return _Positions({}, others_are_read=False)
        try:
            content = storage.read_record(self._path, VERSION)
        except DataError as error:
            kept_as = storage.set_aside(self._path)
            _log.warning("Saved replay is damaged: %s. Kept the file as %s.", error, kept_as)
            self._write(None)
            return None
        pairs = content["first_unread_rows"]
        if pairs is None:
            return None
        return _Positions(dict(pairs), content.get("others_are_read", False))

    def _write(self, positions: _Positions | None) -> None:
        pairs = None if positions is None else list(positions.first_unread_rows.items())
        content = {
            "first_unread_rows": pairs,
            "others_are_read": positions is None or positions.others_are_read,
        }
        storage.write_record(self._path, VERSION, content)
        self._file_says_unknown = positions is None


def without_first_rows(block: Block, count: int, block_format: BlockFormat) -> Block:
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
        notes=None,  # It is read once, and only sampling needs them.
    )
