"""Makes the files that the targets hand to the parsers, with checksums that match any content."""

import hashlib
import json
import shutil
import struct
import zlib

from replay_server.durability import records

_MAGIC = b"SLCJ"
_HEAD_FIELDS = struct.Struct("<4sHIII")


def empty_folder(parent):
    """Returns a journal's folder that has no files, in place of the last one."""
    folder = parent / "journal"
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    return folder


def with_repaired_records(data, spared=0, repair_payload=None):
    """Makes each record reach to the next magic bytes, and gives it the right checksums.

    Args:
        data: The content of a file of records.
        spared: A mask of the records to leave as they are, with the first in its lowest bit.
        repair_payload: Given a record's offset and its payload, returns a payload of that size.
    """
    repaired, *tails = data.split(_MAGIC)
    for position, tail in enumerate(tails):
        record = _MAGIC + tail
        if len(record) >= records.HEAD_BYTES and not spared >> position & 1:
            _, version, _, steps, _ = _HEAD_FIELDS.unpack_from(record)
            payload = record[records.HEAD_BYTES :]
            if repair_payload is not None:
                payload = repair_payload(len(repaired), payload)
            fields = _HEAD_FIELDS.pack(_MAGIC, version, len(payload), steps, zlib.crc32(payload))
            record = fields + struct.pack("<I", zlib.crc32(fields)) + payload
        repaired += record
    return repaired


def without_digest(text):
    """Returns the content of a `.json` file with no checksum and no spaces, to be mutated."""
    content = json.loads(text)
    del content["sha256"]
    return json.dumps(content, separators=(",", ":")).encode()


def with_digest(text):
    """Adds the right checksum to a JSON object. Anything else is returned as it is."""
    try:
        content = json.loads(text)
        digest = hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()
        return json.dumps({**content, "sha256": digest}).encode()
    except (ValueError, TypeError, RecursionError):
        return text
