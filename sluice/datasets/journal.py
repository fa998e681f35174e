"""Reads the messages that a replay server has saved in its journal, without a server."""

import logging
from collections.abc import Iterator
from pathlib import Path

from replay_server.durability import journal_files
from replay_server.ingest.duplicates import DuplicateFilter
from sluice_client.errors import DataError
from sluice_client.wire import message as messages
from sluice_client.wire.message import Message

_log = logging.getLogger("sluice")


def read_messages(folder: Path) -> Iterator[Message]:
    """Yields each intact message of the journal in `folder` once, oldest first.

    Damage is logged and skipped. Nothing is written, so a server may be using the journal.
    """
    try:
        index = journal_files.read_index(folder)
    except DataError as error:
        _log.warning("Saved replay is damaged: %s. Reading the segments alone.", error)
        index = None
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
