"""Reads journals, in which environments are interleaved, as one episode after another."""

import logging
from collections.abc import Iterator
from pathlib import Path

from replay_server.durability import journal_files
from sluice_client.errors import DataError
from sluice_client.wire import message as messages
from sluice_client.wire.message import Message

_log = logging.getLogger("sluice")


def read_messages(folder: Path) -> Iterator[Message]:
    """The intact messages, oldest first. Changes nothing, so the journal may be live."""
    try:
        index = journal_files.read_index(folder)
    except DataError as error:
        _log.warning("Saved replay is damaged: %s. Reading the segments alone.", error)
        index = None
    marks: dict[int, int] = {}
    for reading in journal_files.read_all(folder, index):
        if reading.damage is not None and journal_files.still_listed(folder, reading.found.name):
            _log.warning("Saved replay is damaged: %s.", reading.damage)
        for data, _ in reading.records:
            message = messages.decode(bytes(data))
            if message.header.sequence > marks.get(message.header.writer, 0):
                marks[message.header.writer] = message.header.sequence
                yield message
