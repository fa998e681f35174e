"""Compresses large rows, such as frames, with Zstandard, and leaves alone what does not shrink.

A row is one time step of one environment. Frames that lie close together are so alike that a few
dozen of them shrink ten times as much as one alone, so callers pass many rows at once.
"""

from typing import Any

import cramjam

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
        self._skips_left = 0
        self._skips_after_failure = 1

    def compress(self, raw: Any) -> bytes | None:
        """Returns a Zstandard frame for a flat buffer of bytes, or None if it is best left raw."""
        if self._skips_left:
            self._skips_left -= 1
            return None
        packed = cramjam.zstd.compress(raw, level=_LEVEL)
        if len(packed) <= _MOST_SHARE_OF_RAW_BYTES * len(raw):
            self._skips_after_failure = 1
            return bytes(packed)
        self._skips_left = self._skips_after_failure
        self._skips_after_failure = min(2 * self._skips_after_failure, _MOST_SKIPS)
        return None


def decompress_into(packed: Any, buffer: Any) -> None:
    """Fills a flat buffer of bytes from a Zstandard frame, and never unpacks more than fits.

    Raises:
        DataError: The frame is malformed, or its content has another size than the buffer.
    """
    try:
        size = cramjam.zstd.decompress_into(packed, buffer)
    except cramjam.DecompressionError as error:
        raise DataError(f"its rows do not unpack to {len(buffer)} bytes: {error}") from None
    if size != len(buffer):
        raise DataError(f"its rows unpack to {size} bytes, and should have {len(buffer)}")
