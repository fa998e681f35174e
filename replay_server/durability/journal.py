"""Writes the journal, the log of writers' messages from which a server restores its buffer.

`journal_files.py` describes the files, and reads them. The older rows of a buffer on disk move from
the journal's segments to its archive (`archive.py`).
"""

import contextlib
import logging
import os
import time
from collections.abc import Container, Iterator
from pathlib import Path
from typing import BinaryIO, NamedTuple, Self

from sluice_client.errors import DataError
from sluice_core.runs import storage

from . import journal_files, mark_files, records
from .archive import Archive, set_aside
from .journal_files import Index, Segment, SegmentContents
from .marks import WriterMarks

_log = logging.getLogger("sluice")

_SEGMENT_BYTES = 32 << 20
_SEGMENTS_PER_CAPACITY = 16  # So the disk holds at most a sixteenth more than the table.
_LOG_SECONDS = 60.0
_NEW_PARENTS = 3  # The folders whose entries can be new, up to `replay/` for a named buffer.


class SavedMessage(NamedTuple):
    """A message that is being restored.

    Attributes:
        data: Its bytes.
        is_counted: Whether its steps are known to be in the saved total, even if its writer has
            been forgotten.
    """

    data: bytes
    is_counted: bool


class Journal:
    """Appends messages to segment files, and deletes the segments that the buffer has outgrown.

    Run `restore` to its end before any other call. One thread uses a journal at a time. Its methods
    block on the disk, and raise `SluiceError` if they cannot write.

    Args:
        folder: The journal's own folder, which is made if it is missing.
        capacity_steps: How many of the newest steps to keep, at least. It applies only once a step
            has been appended, so a start alone deletes nothing.
        marks: Where `restore` loads the saved marks, if not into new ones.

    Attributes:
        marks: How far each writer has got. The caller records each message there once it has been
            appended or restored, and the journal saves the result.
        archive: Holds the rows from before the first message. The caller appends blocks to it.
        expects_blocks: Set it before `restore` if the caller will. The journal then keeps a spare
            index, which tells the files that count from new ones if the index is damaged.
    """

    def __init__(self, folder: Path, capacity_steps: int, marks: WriterMarks | None = None) -> None:
        self.marks = marks or WriterMarks()
        self.archive = Archive(folder, capacity_steps)
        self.expects_blocks = False
        self._folder = folder
        self._capacity_steps = capacity_steps
        self._saved_capacity_steps: int | None = None  # With which steps were last written.
        self._has_new_steps = False
        self._segments: list[Segment] = []
        self._first_segment_number = 0  # Those before it have been cleared, archived or evicted.
        self._next_segment_number = 0
        self._file: BinaryIO | None = None  # The last segment, while it grows.
        self._needs_sync = False
        self._logged_at = time.monotonic()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.archive.discard_new_files()
        if self._file is not None:
            with contextlib.suppress(OSError):  # What matters was synced, or has been reported.
                self._file.close()

    def restore(self) -> Iterator[SavedMessage]:
        """Loads `marks` and `archive`, and returns every intact message, oldest first.

        The iterator also sets damaged files aside.

        Raises:
            ConfigError: A file cannot be read, or is from a later release.
        """
        with storage.saving(self._folder):
            if not self._folder.exists():
                self._make_folder()
            storage.clear_staging(self._folder)
            # A killed server may have left its last index in the page cache only. A power cut must
            # not bring back the one before, once the files that that one lists have been deleted.
            for folder in (self._folder, *self._folder.parents[:_NEW_PARENTS]):
                storage.sync(folder)
        index = self._read_index()
        self._set_aside_spare_if_damaged()
        known = index or journal_files.stand_in_for_index(self._folder)
        self._load_marks(known)
        self.archive.load(known.archive_files)
        self._first_segment_number = known.first_segment
        self._next_segment_number = known.first_segment
        self._delete_cleared_segments()
        self._saved_capacity_steps = known.capacity_steps
        if self.expects_blocks:  # The first come while the messages are being restored.
            journal_files.write_index(self._folder, known, journal_files.SPARE_INDEX)
        return self._restore_segments(index)

    def _make_folder(self) -> None:
        """Makes the folder and its index at once, since a folder without one counts as damaged."""
        staged = self._folder.with_name(storage.STAGING_PREFIX + self._folder.name)
        staged.mkdir(parents=True, exist_ok=True)
        journal_files.write_index(staged, self._index())
        staged.rename(self._folder)

    def _restore_segments(self, index: Index | None) -> Iterator[SavedMessage]:
        most_message_steps = 0
        # Until there are pages, no mark can be missing, and counting a message again is harmless.
        listed = index.segments if index is not None and index.mark_pages else []
        synced_messages = {segment.name: segment.messages for segment in listed}
        for contents in journal_files.read_all(self._folder, index):
            for position, record in enumerate(contents.records):
                is_counted = position < synced_messages.get(contents.found.name, 0)
                most_message_steps = max(most_message_steps, record.steps)
                yield SavedMessage(bytes(record.payload), is_counted)
            number, _ = journal_files.parse_segment_name(contents.found.name)
            self._next_segment_number = number + 1
            self._keep_intact_records(contents)
        kept_names = {segment.name for segment in self._segments}
        damaged_names = set(journal_files.segment_files(self._folder)) - kept_names
        is_empty = not (self._segments or self.archive.numbers)
        if is_empty:
            self._saved_capacity_steps = self._capacity_steps
        self._write_index_and_spare()
        for name in sorted(damaged_names):
            set_aside(self._folder / name)
        self._needs_sync = True
        if not is_empty:
            self.log_size("Restored")
            self._warn_of_surplus(most_message_steps)

    def append(self, message: bytes, steps: int) -> None:
        """Writes a message that has this many steps. It is durable only after the next `sync`."""
        with storage.saving(self._folder):
            if self._file is not None and self._is_full(self._segments[-1]):
                self._sync_segment()
                self._file.close()
                self._file = None
            if self._file is None:
                name = journal_files.segment_name(self._next_segment_number)
                self._file = (self._folder / name).open("xb")
                self._segments.append(Segment(name))
                self._next_segment_number += 1
                storage.sync(self._folder)  # No later segment or index may outlast its name.
            self._file.write(records.head(message, steps))
            self._file.write(message)
            # Readers get these rows before the next sync. If a killed server had lost them, their
            # writer would send them again, and a table that is read once would repeat them.
            self._file.flush()
        self._segments[-1].count_record(len(message), steps)
        if steps:
            self._has_new_steps = True
            self._saved_capacity_steps = self._capacity_steps
        self._needs_sync = True

    def clear(self) -> None:
        """Removes every row, all at once as far as a crash can tell, and saves `marks`."""
        self.archive.clear()
        self._drop_segments()

    def replace_messages_with_blocks(self) -> None:
        """Makes the archive's new blocks count in place of every message, and saves `marks`.

        A crash leaves either the messages or the blocks, so those must have all the same rows.
        It also deletes the files that the buffer has outgrown.
        """
        self.archive.commit()
        if self._has_new_steps:
            self.archive.evict(self.archive.size.steps - self._capacity_steps)
        self._drop_segments()

    def sync(self, present: Container[int], extra_steps: int = 0) -> None:
        """Makes `marks` and all that was appended durable, and deletes segments past the capacity.

        It does nothing if nothing has been appended or restored since the last call.

        Args:
            present: The writers whose marks are likely to change again.
            extra_steps: How many steps to keep beyond the capacity.
        """
        if not self._needs_sync:
            return
        surplus_steps = self._steps() - self._capacity_steps - extra_steps
        has_evicted_files = self._has_new_steps and self.archive.evict(surplus_steps)
        evicted = []
        if self._has_new_steps and not self.archive.numbers:  # Its rows are the older ones.
            evicted = self._evict_segments(self._capacity_steps + extra_steps)
        with storage.saving(self._folder):
            self._sync_segment()
            new_pages = self.marks.fill_pages(present)
            for number, page in new_pages.items():
                mark_files.write_page(self._folder, number, page)
            if has_evicted_files and not self._needs_spare():
                (self._folder / journal_files.SPARE_INDEX).unlink(missing_ok=True)
            journal_files.write_index(self._folder, self._index())
            if has_evicted_files:
                self.archive.delete_others()
            if new_pages:
                self._delete_forgotten_pages()
            for segment in evicted:
                (self._folder / segment.name).unlink(missing_ok=True)
        self._needs_sync = False
        if time.monotonic() - self._logged_at >= _LOG_SECONDS:
            self.log_size("Saved")

    def log_size(self, verb: str) -> None:
        """Logs how much the journal holds, in a line that starts with `verb`, such as "Saved"."""
        self._logged_at = time.monotonic()
        _log.info(
            "%s replay: %d steps, %d bytes, in %s.",
            verb,
            self._steps(),
            self.archive.size.bytes + sum(segment.bytes for segment in self._segments),
            self._folder,
        )

    def _steps(self) -> int:
        return self.archive.size.steps + sum(segment.steps for segment in self._segments)

    def _drop_segments(self) -> None:
        with storage.saving(self._folder):
            if self._file is not None:
                self._file.close()
                self._file = None
        self._segments = []
        self._first_segment_number = self._next_segment_number
        self._write_index_and_spare()
        self._delete_cleared_segments()
        self.archive.delete_others()

    def _warn_of_surplus(self, most_message_steps: int) -> None:
        """Says what writing will remove, if the journal was written with a larger capacity."""
        capacity = self._capacity_steps
        saved_steps = self._steps()
        surplus = saved_steps - capacity
        usual_surplus = capacity // _SEGMENTS_PER_CAPACITY + most_message_steps  # One segment.
        usual_surplus = max(usual_surplus, self.archive.most_steps_in_a_file)
        has_shrunk = capacity < (self._saved_capacity_steps or 0)
        if surplus <= (0 if has_shrunk else usual_surplus):
            return
        _log.warning(
            "%s holds %d steps, but replay.capacity_steps is %d, so only the newest are served. "
            "Nothing has been removed yet. Further writing will remove the oldest %d for good. "
            "To keep them, start with a capacity of %d or more.",
            self._folder,
            saved_steps,
            capacity,
            surplus,
            saved_steps,
        )

    def _is_full(self, segment: Segment) -> bool:
        enough_steps = max(self._capacity_steps // _SEGMENTS_PER_CAPACITY, 1)
        return segment.bytes >= _SEGMENT_BYTES or segment.steps >= enough_steps

    def _evict_segments(self, kept_steps: int) -> list[Segment]:
        """Removes the oldest segments from the list, and returns them for the caller to delete.

        A segment goes only if the others hold at least `kept_steps` without it.
        """
        evicted = []
        steps = sum(segment.steps for segment in self._segments)
        while len(self._segments) > 1 and steps - self._segments[0].steps >= kept_steps:
            oldest = self._segments.pop(0)
            steps -= oldest.steps
            evicted.append(oldest)
            number, _ = journal_files.parse_segment_name(oldest.name)
            self._first_segment_number = number + 1  # A crash may undo the deletion.
        return evicted

    def _sync_segment(self) -> None:
        if self._file is not None:
            self._file.flush()
            os.fsync(self._file.fileno())

    def _needs_spare(self) -> bool:
        return self.expects_blocks or bool(self.archive.numbers)

    def _write_index_and_spare(self) -> None:
        index = self._index()
        journal_files.write_index(self._folder, index)
        if self._needs_spare():
            journal_files.write_index(self._folder, index, journal_files.SPARE_INDEX)
        else:
            with storage.saving(self._folder):
                (self._folder / journal_files.SPARE_INDEX).unlink(missing_ok=True)

    def _index(self) -> Index:
        growing = None if self._file is None else self._segments[-1].name
        return Index(
            self._segments,
            self.marks.recent,
            growing,
            self._saved_capacity_steps,
            self.marks.page_numbers,
            self.marks.total_steps,
            self._first_segment_number,
            self.archive.numbers,
        )

    def _delete_cleared_segments(self) -> None:
        with storage.saving(self._folder):
            for name in journal_files.segment_files(self._folder):
                number, _ = journal_files.parse_segment_name(name)
                if number < self._first_segment_number:
                    (self._folder / name).unlink()

    def _delete_forgotten_pages(self) -> None:
        for number in mark_files.saved_pages(self._folder):
            if number < self.marks.page_numbers.start:
                mark_files.page_path(self._folder, number).unlink(missing_ok=True)

    def _load_marks(self, index: Index) -> None:
        pages = {}
        for number in index.mark_pages:
            try:
                pages[number] = mark_files.read_page(self._folder, number)
            except DataError as error:
                _log.warning("Saved replay is damaged: %s. No step is lost.", error)
                path = mark_files.page_path(self._folder, number)
                if path.exists():
                    set_aside(path)
                mark_files.write_page(self._folder, number, {})
        self.marks.load(index.marks, pages, index.mark_pages, index.total_steps)

    def _read_index(self) -> Index | None:
        try:
            return journal_files.read_index(self._folder)
        except DataError as error:
            _log.warning("Saved replay is damaged: %s. Restoring from the other files.", error)
            path = self._folder / journal_files.INDEX
            if path.exists():
                set_aside(path)
            return None

    def _set_aside_spare_if_damaged(self) -> None:
        path = self._folder / journal_files.SPARE_INDEX
        if not path.exists():
            return
        try:
            journal_files.read_index(self._folder, journal_files.SPARE_INDEX)
        except DataError as error:
            _log.warning("Saved replay is damaged: %s. It is only a copy of the index.", error)
            set_aside(path)

    def _keep_intact_records(self, contents: SegmentContents) -> None:
        """Lists a restored segment or, if it is damaged, a new revision with its intact records."""
        segment = contents.found
        if contents.damage is None:
            path = self._folder / segment.name
            with storage.saving(self._folder):
                # Without the index, whole records behind a tear would count, and hide those that
                # their writer sends again.
                if path.stat().st_size > segment.bytes:
                    os.truncate(path, segment.bytes)
                storage.sync(path)  # A crash may have left it in the page cache only.
            self._segments.append(segment)
            return
        _log.warning("Saved replay is damaged: %s.", contents.damage)
        if not contents.records:
            return
        number, revision = journal_files.parse_segment_name(segment.name)
        segment.name = journal_files.segment_name(number, revision + 1)
        parts: list[bytes | memoryview] = []
        for record in contents.records:
            parts.append(records.head(record.payload, record.steps))
            parts.append(record.payload)
        storage.write_atomically(self._folder / segment.name, b"".join(parts))
        self._segments.append(segment)
