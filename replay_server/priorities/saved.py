"""Writes the priorities of a buffer's steps to a file, and reads them for a restarted server.

A restored step has a new key, and may be in another block. So its priority is saved under its
source (its writer and environment) and its number there. docs/formats.md has the format.
"""

import base64
import functools
import logging
import struct
import zlib
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Self

import numpy as np

from sluice_client.errors import ConfigError, DataError
from sluice_core.runs import storage

_log = logging.getLogger("sluice")

VERSION = 2
FILE = "priorities.bin"
BLOCK_VERSION = 1
BLOCK_FILE = "priorities.json"  # Release 0.1 saved one priority for each block here.

_MAGIC = b"SLCW"
_HEAD = struct.Struct("<4sHdQ")  # The magic bytes, the version, the highest priority and the runs.
_CHECKSUM = struct.Struct("<I")
_RUN = np.dtype([("source", "<i8"), ("first", "<i8"), ("last", "<i8")])
_BLOCK_ENTRY = np.dtype([*_RUN.descr, ("priority", "<f8")])
_VALUE = np.dtype("<f4")


class SavedPriorities:
    """The priorities of some runs of successive steps.

    Args:
        runs: Each run's source, and the numbers of its first and last step.
        values: The priorities of all of their steps, run after run.
        highest: The highest priority that there has been.

    Attributes:
        highest: As given.
    """

    def __init__(self, runs: np.ndarray, values: np.ndarray, highest: float) -> None:
        self.highest = highest
        self._runs = runs
        self._values = values

    @classmethod
    def of(cls, fields: Sequence[np.ndarray], values: np.ndarray, highest: float) -> Self:
        """Makes one from three arrays: the runs' sources, first steps and last steps."""
        runs = np.empty(len(fields[0]), _RUN)
        runs["source"], runs["first"], runs["last"] = fields
        return cls(runs, values, highest)

    @classmethod
    def empty(cls) -> Self:
        """Makes one for a buffer that has never had a priority."""
        return cls(np.zeros(0, _RUN), np.zeros(0, _VALUE), highest=1.0)

    def look_up(self, source: int, indices: np.ndarray, default: np.ndarray) -> np.ndarray:
        """Returns the priorities of these steps of one source, and `default` for unknown ones."""
        if source not in self._runs_by_source:
            return default
        firsts, lasts, offsets = self._runs_by_source[source]
        runs = np.searchsorted(firsts, indices, side="right") - 1
        is_saved = (runs >= 0) & (indices <= lasts[runs])
        positions = offsets[runs] + indices - firsts[runs]
        return np.where(is_saved, self._values.take(positions, mode="clip"), default)

    def write(self, folder: Path) -> None:
        """Blocks until the file is on the disk. Raises `SluiceError` if it cannot be written."""
        head = _HEAD.pack(_MAGIC, VERSION, self.highest, len(self._runs))
        body = head + self._runs.tobytes() + self._values.astype(_VALUE).tobytes()
        storage.write_atomically(folder / FILE, body + _CHECKSUM.pack(zlib.crc32(body)))

    @functools.cached_property
    def _runs_by_source(self) -> dict[int, np.ndarray]:
        """For each source, in order: its runs' first steps, last steps and places in `_values`."""
        runs = self._runs
        lengths = runs["last"] - runs["first"] + 1
        table = np.stack([runs["first"], runs["last"], np.cumsum(lengths) - lengths])
        order = np.lexsort((runs["first"], runs["source"]))
        sources, starts = np.unique(runs["source"][order], return_index=True)
        parts = np.split(table[:, order], starts[1:], axis=1)
        return dict(zip(sources.tolist(), map(np.ascontiguousarray, parts), strict=False))


def load(folder: Path) -> SavedPriorities:
    """Reads a buffer's priorities, in either format. A damaged file is logged and set aside.

    Raises:
        ConfigError: The file is from a later release.
    """
    for name, read in READERS.items():
        path = folder / name
        if not path.exists():
            continue
        try:
            return read(path)
        except DataError as error:
            _log.warning(
                "Saved priorities are damaged: %s. Kept the file as %s. No step is lost, but each "
                "starts with its writer's priority, or level with the others.",
                error,
                storage.set_aside(path),
            )
    return SavedPriorities.empty()


def _read_steps(path: Path) -> SavedPriorities:
    try:
        data = path.read_bytes()
    except OSError as error:
        raise DataError(f"{path} cannot be read ({error.strerror})") from None
    body = data[: -_CHECKSUM.size]
    if len(body) < _HEAD.size or not data.endswith(_CHECKSUM.pack(zlib.crc32(body))):
        raise DataError(f"{path} does not match its checksum")
    _, version, highest, run_count = _HEAD.unpack_from(body)
    if version != VERSION:
        raise ConfigError(
            f"{path} has format {version}, and this release reads {VERSION}. Upgrade Sluice."
        )
    runs = np.frombuffer(body, _RUN, run_count, _HEAD.size)
    values = np.frombuffer(body, _VALUE, offset=_HEAD.size + runs.nbytes)
    return SavedPriorities(runs, values, highest)


def _read_blocks(path: Path) -> SavedPriorities:
    """Gives each step the priority of the block that owned it."""
    content = storage.read_record(path, BLOCK_VERSION)
    entries = np.frombuffer(base64.b64decode(content["blocks"]), _BLOCK_ENTRY)
    values = np.repeat(entries["priority"], entries["last"] - entries["first"] + 1)
    fields = (entries["source"], entries["first"], entries["last"])
    return SavedPriorities.of(fields, values.astype(_VALUE), content["highest"])


# By file name, the latest format first. Each raises `DataError` if its file is damaged.
READERS: dict[str, Callable[[Path], SavedPriorities]] = {
    FILE: _read_steps,
    BLOCK_FILE: _read_blocks,
}
