"""Reads the rows that a replay server has saved in its journal, without a server."""

import logging
from collections.abc import Iterator
from pathlib import Path

from replay_server.durability import archived_rows, journal_files
from replay_server.ingest.duplicates import DuplicateFilter
from sluice_client.errors import DataError
from sluice_client.wire import message as messages
from sluice_client.wire.message import Message

_log = logging.getLogger("sluice")

_LOOKS_AT_ARCHIVE = 3  # A live server moves more messages there while it is being read.


def read_messages(folder: Path) -> Iterator[Message]:
    """Yields each intact row of the journal in `folder` once, and each environment's in order.

    The rows of a buffer on disk come mostly from its archive, as messages of one environment each.
    Damage is logged and skipped. Nothing is written, so a server may be using the journal.
    """
    try:
        index = journal_files.read_index(folder)
    except DataError as error:
        _log.warning("Saved replay is damaged: %s. Reading the other files alone.", error)
        yield from _archived(folder, journal_files.stand_in_for_index(folder).archive_files)
        yield from _in_segments(folder, index=None)
        return
    unread = index.archive_files
    for _ in range(_LOOKS_AT_ARCHIVE):
        yield from _archived(folder, unread)
        index = journal_files.read_index(folder)
        unread = range(max(unread.stop, index.archive_files.start), index.archive_files.stop)
    yield from _in_segments(folder, index)


def _archived(folder: Path, numbers: range) -> Iterator[Message]:
    def warn(number: int, damage: str) -> None:
        if journal_files.is_still_archived(folder, number):
            _log.warning("Saved replay is damaged: %s.", damage)

    for rows in archived_rows.read_all(folder, numbers, on_damage=warn):
        yield rows.message


def _in_segments(folder: Path, index: journal_files.Index | None) -> Iterator[Message]:
    duplicates = DuplicateFilter()
    for contents in journal_files.read_all(folder, index):
        if contents.damage is not None and journal_files.still_listed(folder, contents.found.name):
            _log.warning("Saved replay is damaged: %s.", contents.damage)
        for data, _ in contents.records:
            message = messages.decode(bytes(data))
            header = message.header
            if not duplicates.is_duplicate(header.writer, header.sequence_number):
                duplicates.record(header.writer, header.sequence_number)
                yield message
