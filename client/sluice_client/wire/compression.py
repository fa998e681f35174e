"""Compresses large rows, such as frames, with Zstandard, and leaves alone what does not shrink.

A row is one time step of one environment. Frames that lie close together are so alike that a few
dozen of them shrink ten times as much as one alone, so callers pass many rows at once.
"""

from collections.abc import Sequence
from typing import Any

import zstandard  # Twice as fast as cramjam, which copies all data through small buffers.

from sluice_client.errors import DataError

LARGE_ROW_BYTES = 1024  # Smaller rows are mostly floats, which hardly shrink.

_LEVEL = 1  # Level 3 shrinks Atari's frames at most a tenth more, and takes a fifth longer.
_MOST_SHARE_OF_RAW_BYTES = 2 / 3  # Saving less is not worth the time that unpacking takes.
_MOST_SKIPS = 64


class Compressor:
    """Compresses successive pieces of one stream of data. It is not thread-safe.

    After a piece that does not shrink it skips one, after another two, and so on up to 64. So
    noise pays for hardly any attempt, and data that starts to shrink again is soon noticed.
    """

    def __init__(self) -> None:
        self._zstd = zstandard.ZstdCompressor(level=_LEVEL)
        self._skips_left = 0
        self._skips_after_failure = 1

    def compress(self, *parts: Any) -> bytes | None:
        """Returns one Zstandard frame for these contiguous buffers, or None to leave them raw."""
        if self._skips_left:
            self._skips_left -= 1
            return None
        raw_bytes = sum(memoryview(part).nbytes for part in parts)
        packed = self._frame(parts, raw_bytes)
        if len(packed) <= _MOST_SHARE_OF_RAW_BYTES * raw_bytes:
            self._skips_after_failure = 1
            return packed
        self._skips_left = self._skips_after_failure
        self._skips_after_failure = min(2 * self._skips_after_failure, _MOST_SKIPS)
        return None

    def _frame(self, parts: Sequence[Any], raw_bytes: int) -> bytes:
        if len(parts) == 1:
            return self._zstd.compress(parts[0])  # A stream would copy it first.
        stream = self._zstd.compressobj(size=raw_bytes)
        return b"".join([*map(stream.compress, parts), stream.flush()])


def decompress_into(packed: Any, buffer: Any) -> None:
    """Fills a flat buffer of bytes from a Zstandard frame, and never unpacks more than fits.

    Raises:
        DataError: The frame is malformed, or its content has another size than the buffer.
    """
    try:
        with zstandard.ZstdDecompressor().stream_reader(packed) as content:
            size = content.readinto(buffer) if len(buffer) else 0
            has_more = bool(content.read(1))
    except zstandard.ZstdError as error:
        raise DataError(f"its rows do not unpack to {len(buffer)} bytes: {error}") from None
    if has_more:
        raise DataError(f"its rows do not unpack to {len(buffer)} bytes, but to more")
    if size != len(buffer):
        raise DataError(f"its rows unpack to {size} bytes, and should have {len(buffer)}")
