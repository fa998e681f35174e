"""Remembers how far each writer has got, so that a message which is sent again is not stored twice.

A writer numbers its messages from 1. After a failure it sends them again in order, so one number,
its *mark*, tells old messages from new. Any writer that has left may come back, but a server cannot
rewrite the marks of all of them at every sync, or keep them for ever. So those marks go into
*pages*, which are saved once and never change, and in the end the oldest page is forgotten.
"""

from collections.abc import Container
from typing import NamedTuple

from sluice_client.wire.state import REMEMBERED_WRITERS

PAGE_WRITERS = 128


class Mark(NamedTuple):
    """How far one writer had got: its last message's sequence number, and its steps in all."""

    sequence_number: int
    steps: int


Marks = dict[int, Mark]  # By writer.

_NO_MARK = Mark(sequence_number=0, steps=0)


class WriterMarks:
    """The marks of the writers that are present, and of the last ones that left. It does no I/O.

    Args:
        remembered_writers: A mark is kept at least until so many more have gone into pages.

    Attributes:
        recent: The marks that are in no page yet, or have changed since. Callers only read it.
        page_numbers: The pages that it remembers. Pages are numbered from 0, in order.
        total_steps: The steps of all writers together, forgotten ones included.
    """

    def __init__(self, remembered_writers: int = REMEMBERED_WRITERS) -> None:
        self.recent: Marks = {}
        self.page_numbers = range(0)
        self.total_steps = 0
        self._remembered_writers = remembered_writers
        self._pages: dict[int, Marks] = {}
        self._page_of_writer: dict[int, Marks] = {}  # The latest, if it is in several.

    def load(
        self, recent: Marks, pages: dict[int, Marks], page_numbers: range, total_steps: int | None
    ) -> None:
        """Takes what was saved. A page may be missing, and without a total the marks give one."""
        for number in sorted(pages):
            self._add_page(number, pages[number])
        self.recent = dict(recent)
        self.page_numbers = page_numbers
        if total_steps is None:
            writers = self.recent.keys() | self._page_of_writer.keys()
            total_steps = sum(self.mark_of(writer).steps for writer in writers)
        self.total_steps = total_steps

    @property
    def paged_writers(self) -> int:
        """How many marks have ever gone into pages."""
        return self.page_numbers.stop * PAGE_WRITERS

    @property
    def has_forgotten_any(self) -> bool:
        """Whether a writer without a mark may nevertheless have written before."""
        return self.page_numbers.start > 0

    def mark_of(self, writer: int) -> Mark:
        """The writer's mark, which is all zeros if it is new or has been forgotten."""
        marks = self.recent if writer in self.recent else self._page_of_writer.get(writer, {})
        return marks.get(writer, _NO_MARK)

    def is_duplicate(self, writer: int, sequence_number: int) -> bool:
        """Whether the message has been accepted before. A heartbeat, numbered 0, never has."""
        return 0 < sequence_number <= self.mark_of(writer).sequence_number

    def record(self, writer: int, reached: Mark, message_steps: int) -> None:
        """Notes an accepted message, which makes it and all before it duplicates.

        The total follows the writer's own count, which also covers messages that were lost. But a
        writer that may have been forgotten was counted before, and adds only `message_steps`.
        """
        old = self.mark_of(writer)
        if old == _NO_MARK and self.has_forgotten_any:
            self.total_steps += message_steps
        else:
            self.total_steps += max(reached.steps - old.steps, 0)
        self.record_counted(writer, reached)

    def record_counted(self, writer: int, reached: Mark) -> None:
        """Like `record`, for a message whose steps are in the total already."""
        old = self.mark_of(writer)
        new = Mark(max(old.sequence_number, reached.sequence_number), max(old.steps, reached.steps))
        if new != old:
            self.recent[writer] = new

    def fill_pages(self, present: Container[int]) -> dict[int, Marks]:
        """Moves marks of writers that are not `present` into pages, and forgets the oldest pages.

        Returns:
            The new pages, by number. Marks that do not fill a page stay in `recent`.
        """
        left = [writer for writer in self.recent if writer not in present]
        first, end = self.page_numbers.start, self.page_numbers.stop
        new_pages = {}
        for start in range(0, len(left) - PAGE_WRITERS + 1, PAGE_WRITERS):
            writers = left[start : start + PAGE_WRITERS]
            new_pages[end] = {writer: self.recent.pop(writer) for writer in writers}
            self._add_page(end, new_pages[end])
            end += 1
        while (end - first - 1) * PAGE_WRITERS >= self._remembered_writers:
            self._forget_page(first)
            first += 1
        self.page_numbers = range(first, end)
        return new_pages

    def _add_page(self, number: int, page: Marks) -> None:
        self._pages[number] = page
        self._page_of_writer.update(dict.fromkeys(page, page))

    def _forget_page(self, number: int) -> None:
        page = self._pages.pop(number, {})
        for writer in page:
            if self._page_of_writer[writer] is page:
                del self._page_of_writer[writer]
