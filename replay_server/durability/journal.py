"""Appends messages to write-once segments, and restores from them."""

import contextlib
import logging
import os
import time
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO, Self

from sluice_client.errors import DataError
from sluice_core.runs import storage

from . import journal_files as files
from .journal_files import Index, Marks, Reading, Segment

_log = logging.getLogger("sluice")

_SEGMENT_BYTES = 32 << 20
_SEGMENTS_PER_CAPACITY = 16  # So the disk holds at most a sixteenth more than the table.
_REPORT_SECONDS = 60.0


class Journal:
    """Call `restore` to its end before anything else."""

    def __init__(self, folder: Path, capacity_steps: int) -> None:
        self.marks: Marks = {}
        self._folder = folder
        self._capacity = capacity_steps
        self._segments: list[Segment] = []
        self._next_number = 0
        self._file: BinaryIO | None = None  # The last segment, while it grows.
        self._changed = False
        self._reported_at = time.monotonic()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._file is not None:
            with contextlib.suppress(OSError):  # What matters was synced, or has been reported.
                self._file.close()

    def restore(self) -> Iterator[bytes]:
        """Yields every intact message, oldest first, and sets damaged files aside."""
        is_new = not self._folder.exists()
        with storage.saving(self._folder):
            self._folder.mkdir(exist_ok=True)
            storage.clear_staging(self._folder)
            storage.sync(self._folder.parent)
        index = None if is_new else self._read_index()
        self.marks = {} if index is None else index.marks
        for reading in files.read_all(self._folder, index):
            yield from (bytes(message) for message, _ in reading.records)
            self._next_number = files.segment_order(reading.found.name)[0] + 1
            self._adopt(reading)
        # What is left over is a damaged segment whose intact records have been copied.
        leftovers = set(files.segment_files(self._folder)) - {s.name for s in self._segments}
        self._write_index()
        for name in sorted(leftovers):
            _log.warning("Kept the damaged file as %s.", storage.set_aside(self._folder / name))
        self._changed = True
        if self._segments:
            self.report("Restored")

    def append(self, message: bytes, steps: int) -> None:
        with storage.saving(self._folder):
            if self._file is not None and self._is_full(self._segments[-1]):
                self._flush()
                self._file.close()
                self._file = None
            if self._file is None:
                name = files.segment_name(self._next_number)
                self._file = (self._folder / name).open("xb")
                self._segments.append(Segment(name))
                self._next_number += 1
            self._file.write(files.record_head(message, steps))
            self._file.write(message)
        self._segments[-1].count(len(message), steps)
        self._changed = True

    def sync(self, marks: Marks) -> None:
        """Makes all that was appended durable, and removes segments that have been evicted."""
        if not self._changed:
            return
        self.marks = marks
        evicted, steps = [], sum(segment.steps for segment in self._segments)
        while len(self._segments) > 1 and steps - self._segments[0].steps >= self._capacity:
            evicted.append(self._segments.pop(0))
            steps -= evicted[-1].steps
        with storage.saving(self._folder):
            self._flush()
            self._write_index()
            for segment in evicted:
                (self._folder / segment.name).unlink(missing_ok=True)
        self._changed = False
        if time.monotonic() - self._reported_at >= _REPORT_SECONDS:
            self.report("Saved")

    def report(self, verb: str) -> None:
        self._reported_at = time.monotonic()
        _log.info(
            "%s replay: %d steps, %d bytes, in %s.",
            verb,
            sum(segment.steps for segment in self._segments),
            sum(segment.bytes for segment in self._segments),
            self._folder,
        )

    def _is_full(self, segment: Segment) -> bool:
        enough_steps = max(self._capacity // _SEGMENTS_PER_CAPACITY, 1)
        return segment.bytes >= _SEGMENT_BYTES or segment.steps >= enough_steps

    def _flush(self) -> None:
        if self._file is not None:
            self._file.flush()
            os.fsync(self._file.fileno())

    def _write_index(self) -> None:
        growing = None if self._file is None else self._segments[-1].name
        files.write_index(self._folder, Index(self._segments, self.marks, growing))

    def _read_index(self) -> Index | None:
        path = self._folder / files.INDEX
        try:
            return files.read_index(self._folder)
        except DataError as error:
            _log.warning("Saved replay is damaged: %s. Restoring from the segments alone.", error)
            if path.exists():
                _log.warning("Kept the damaged file as %s.", storage.set_aside(path))
            return None

    def _adopt(self, reading: Reading) -> None:
        segment = reading.found
        if reading.damage is None:
            with storage.saving(self._folder):  # A crash may have left it in the page cache only.
                storage.sync(self._folder / segment.name)
            self._segments.append(segment)
            return
        _log.warning("Saved replay is damaged: %s.", reading.damage)
        if reading.records:
            number, revision = files.segment_order(segment.name)
            segment.name = files.segment_name(number, revision + 1)
            parts = [p for m, steps in reading.records for p in (files.record_head(m, steps), m)]
            storage.write_atomically(self._folder / segment.name, b"".join(parts))
            self._segments.append(segment)
