"""Frames bytes as checksummed records, of which the journal's and the archive's files consist.

A record is a head and a payload. The head has a checksum of its own, so the records that follow a
damaged one can be found again. docs/formats.md has the details.
"""

import struct
import zlib
from pathlib import Path
from typing import NamedTuple

from sluice_client.errors import ConfigError

VERSION = 1

_MAGIC = b"SLCJ"
_HEAD_FIELDS = struct.Struct("<4sHIII")  # Magic, version, length, steps, and the payload's CRC-32.
_CRC_BYTES = 4
HEAD_BYTES = _HEAD_FIELDS.size + _CRC_BYTES  # The head ends with a CRC-32 of its own.


class Record(NamedTuple):
    """The payload of one record, and how many steps of replay that has."""

    payload: memoryview
    steps: int


class _Head(NamedTuple):
    length: int
    steps: int
    checksum: int


def head(payload: bytes | memoryview, steps: int) -> bytes:
    """The bytes that go before a payload."""
    fields = _HEAD_FIELDS.pack(_MAGIC, VERSION, len(payload), steps, zlib.crc32(payload))
    return fields + _crc_bytes(fields)


def scan(data: bytes, end: int, synced_bytes: int, path: Path) -> tuple[list[Record], int | None]:
    """The intact records that start before `end`, and where the synced bytes are first damaged.

    Raises `ConfigError`, which names `path`, for a record from a later release.
    """
    records = []
    first_damaged_byte = None
    offset = 0
    while offset < end:
        record = record_at(data, offset, path)
        if record is not None:
            records.append(record)
            offset += HEAD_BYTES + len(record.payload)
        elif offset >= synced_bytes:
            break  # A crash tore this write. Its writer still has it and all that follows.
        else:
            if first_damaged_byte is None:
                first_damaged_byte = offset
            # A payload may hold what looks like records, so it is skipped if its length is known.
            intact_head = _head_at(data, offset, path)
            skipped_bytes = 1 if intact_head is None else HEAD_BYTES + intact_head.length
            next_head = data.find(_MAGIC, offset + skipped_bytes, synced_bytes)
            offset = synced_bytes if next_head < 0 else next_head
    return records, first_damaged_byte


def record_at(data: bytes, offset: int, path: Path) -> Record | None:
    """The record that starts at `offset`, or None if no intact one does. Raises as `scan` does."""
    found = _head_at(data, offset, path)
    if found is None:
        return None
    start = offset + HEAD_BYTES
    payload = memoryview(data)[start : start + found.length]
    if len(payload) != found.length or zlib.crc32(payload) != found.checksum:
        return None
    return Record(payload, found.steps)


def _head_at(data: bytes, offset: int, path: Path) -> _Head | None:
    found = data[offset : offset + HEAD_BYTES]
    if len(found) < HEAD_BYTES or _crc_bytes(found[:-_CRC_BYTES]) != found[-_CRC_BYTES:]:
        return None
    magic, version, length, steps, checksum = _HEAD_FIELDS.unpack_from(found)
    if magic != _MAGIC:
        return None
    if version != VERSION:
        raise ConfigError(
            f"{path} has format {version}, and this release reads {VERSION}. Upgrade Sluice."
        )
    return _Head(length, steps, checksum)


def _crc_bytes(data: bytes) -> bytes:
    return zlib.crc32(data).to_bytes(_CRC_BYTES, "little")
