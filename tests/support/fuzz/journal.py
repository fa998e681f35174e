"""The target for the journal's segments.

An input is `OPTIONS` and then a segment. The options say how the index lists the segment, which
records keep their broken checksums, and how many of the segment's last bytes were not synced. A
negative number there means that the file has lost that many.
"""

import enum
import struct

from replay_server.durability import journal_files, records
from replay_server.durability.journal import Journal
from replay_server.durability.journal_files import Index, Segment
from sluice_client.errors import ConfigError

from . import files, message

OPTIONS = struct.Struct("<BBh")


class Listing(enum.IntEnum):
    FINISHED = 0
    GROWING = 1
    UNLISTED = 2
    NO_INDEX = 3


def seeds():
    plain = list(message.examples())
    packed = [message.repacked(data) for data in plain]
    inputs = []
    for payloads in (plain[:3], packed[3:], [b"", plain[0], b"x"]):
        segment = b"".join(records.head(data, steps=4) + data for data in payloads)
        for listing in Listing:
            inputs.append(OPTIONS.pack(listing, 0, 0) + segment)
            inputs.append(OPTIONS.pack(listing, 0b010, 30) + segment)
    return inputs


def check(data, folder):
    listing, spared, unsynced_bytes = OPTIONS.unpack_from(data.ljust(OPTIONS.size))
    segment = files.with_repaired_records(data[OPTIONS.size :], spared)
    folder = files.empty_folder(folder)
    name = journal_files.segment_name(0)
    (folder / name).write_bytes(segment)
    synced = Segment(name, bytes=max(len(segment) - unsynced_bytes, 0), messages=3, steps=12)
    index = _index(Listing(listing % len(Listing)), synced)
    if index is not None:
        journal_files.write_index(folder, index)
    try:
        [contents] = journal_files.read_all(folder, index)
    except ConfigError:
        assert (folder / name).read_bytes() == segment
        return
    _assert_come_from(segment, contents)
    payloads = [bytes(record.payload) for record in contents.records]
    for payload in payloads:
        message.check_message(payload)
    assert _restore(folder) == payloads
    survey = journal_files.survey(folder)
    assert survey.problems == []
    assert sum(found.messages for found in survey.segments) == len(payloads)


def _index(listing, synced):
    if listing == Listing.NO_INDEX:
        return None
    if listing == Listing.UNLISTED:
        return Index([], {}, growing=None)
    return Index([synced], {}, growing=synced.name if listing == Listing.GROWING else None)


def _assert_come_from(segment, contents):
    """Checks that the records are in the segment in this order, and that a gap is reported."""
    end = 0
    for record in contents.records:
        framed = records.head(record.payload, record.steps) + record.payload
        start = segment.index(framed, end)
        assert start == end or contents.damage is not None
        end = start + len(framed)


def _restore(folder):
    with Journal(folder, capacity_steps=1000) as journal:
        return [saved.data for saved in journal.restore()]
