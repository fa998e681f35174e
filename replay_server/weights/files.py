"""Reads and writes the file of one name's weights: a head, and then the packed nest.

The head has a checksum of its own, so a server learns a file's version without reading the rest.
Reading raises `DataError` for a damaged file, `ConfigError` for a sound one of a later format, and
`OSError` if the system cannot read it.
"""

import contextlib
import os
import struct
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from sluice_client.errors import ConfigError, DataError
from sluice_client.wire.tables import NAME
from sluice_client.wire.weights import PIECE_BYTES

from .versions import KEPT_RECEIPTS, History, Receipt

VERSION = 1
SUFFIX = ".weights"

_MAGIC = b"SLCW"
_FORMAT = struct.Struct("<4sH")  # Files of every version start with this and its CRC.
_SUMMARY = struct.Struct("<QQI")  # The weights' version, and the packed nest's size and CRC.
_RECEIPT = struct.Struct("<QQQ")
_CRC = struct.Struct("<I")
_RECEIPTS_BYTES = KEPT_RECEIPTS * _RECEIPT.size
_FORMAT_BYTES = _FORMAT.size + _CRC.size
_HEAD_BYTES = _FORMAT_BYTES + _SUMMARY.size + _RECEIPTS_BYTES + _CRC.size


class Head(NamedTuple):
    """What a file says about the packed nest in it."""

    history: History
    packed_bytes: int
    crc: int


class NewFile:
    """A file that is being written. It is of no use until `finish` has given it a head.

    Making one, `append` and `finish` raise `OSError` if the disk fails.

    Attributes:
        path: Where it is.
        packed_bytes: How much has been appended.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self.packed_bytes = 0
        self._crc = 0
        self._file = path.open("wb")
        self._file.seek(_HEAD_BYTES)

    def append(self, piece: bytes | memoryview) -> None:
        """Adds the next piece of the packed nest."""
        self._file.write(piece)
        self._crc = zlib.crc32(piece, self._crc)
        self.packed_bytes += len(piece)

    def finish(self, history: History, *, sync: bool) -> Head:
        """Writes the head and closes the file. With `sync`, it blocks until all is on the disk."""
        head = Head(history, self.packed_bytes, self._crc)
        self._file.seek(0)
        self._file.write(_encode_head(head))
        self._file.flush()
        if sync:
            os.fsync(self._file.fileno())
        self._file.close()
        return head

    def discard(self) -> None:
        """Closes the file, and removes it unless it has been renamed. It never raises."""
        with contextlib.suppress(OSError):  # Closing writes again what a full disk has refused.
            self._file.close()
        with contextlib.suppress(OSError):
            self.path.unlink()


def paths(folder: Path) -> dict[str, Path]:
    """Returns the files of weights in a folder, which need not exist, by name."""
    found = sorted(folder.glob(f"*{SUFFIX}"))
    return {path.stem: path for path in found if NAME.fullmatch(path.stem)}


def read_head(path: Path) -> Head:
    """Returns a file's head. It does not check what follows."""
    with path.open("rb") as file:
        return _decode_head(file.read(_HEAD_BYTES), path)


def read_pieces(path: Path) -> Iterator[bytes]:
    """Yields a file's packed nest. Damage to it is raised only after the last piece."""
    with path.open("rb") as file:
        head = _decode_head(file.read(_HEAD_BYTES), path)
        size = os.fstat(file.fileno()).st_size
        expected_size = _HEAD_BYTES + head.packed_bytes
        if size != expected_size:
            raise DataError(f"{path} has {size} bytes, but was saved with {expected_size}")
        crc = 0
        while piece := file.read(PIECE_BYTES):
            crc = zlib.crc32(piece, crc)
            yield piece
    if crc != head.crc:
        raise DataError(f"{path} does not match its checksum")


def _encode_head(head: Head) -> bytes:
    summary = _SUMMARY.pack(head.history.version, head.packed_bytes, head.crc)
    receipts = b"".join(_RECEIPT.pack(*receipt) for receipt in head.history.receipts)
    body = summary + receipts.ljust(_RECEIPTS_BYTES, b"\0")
    return _with_crc(_FORMAT.pack(_MAGIC, VERSION)) + _with_crc(body)


def _decode_head(data: bytes, path: Path) -> Head:
    magic, file_version = _FORMAT.unpack(_checked(data, _FORMAT_BYTES, path))
    if magic != _MAGIC:
        raise DataError(f"{path} is not a file of weights")
    if file_version != VERSION:
        raise ConfigError(
            f"{path} has format {file_version}, and this release reads {VERSION}. Upgrade Sluice."
        )
    body = _checked(data[_FORMAT_BYTES:], _HEAD_BYTES - _FORMAT_BYTES, path)
    version, packed_bytes, crc = _SUMMARY.unpack_from(body)
    receipts = map(Receipt._make, _RECEIPT.iter_unpack(body[_SUMMARY.size :]))
    history = History(version, tuple(receipt for receipt in receipts if receipt.version))
    return Head(history, packed_bytes, crc)


def _with_crc(data: bytes) -> bytes:
    return data + _CRC.pack(zlib.crc32(data))


def _checked(data: bytes, size: int, path: Path) -> bytes:
    """Returns what `_with_crc` was given, if the first `size` bytes are what it returned."""
    content = data[: size - _CRC.size]
    if len(data) < size or _with_crc(content) != data[:size]:
        raise DataError(f"{path} has a head that does not match its checksum")
    return content
