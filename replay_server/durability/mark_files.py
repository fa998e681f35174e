"""Reads and writes the pages of marks, which say how far writers that have left had got.

Each page is one file in the journal's folder. `marks.py` explains what they are for.
"""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated

import msgspec

from sluice_client.errors import DataError
from sluice_core.runs import storage

from .marks import Mark, Marks

VERSION = 1

_NAME = re.compile(r"marks-([0-9]{1,18})\.json")

Number = Annotated[int, msgspec.Meta(ge=0, lt=1 << 62)]  # As a page or the index stores any.


class _PageContent(msgspec.Struct):
    marks: list[list[Number]]


def page_path(folder: Path, number: int) -> Path:
    """The file of the page with this number."""
    return folder / f"marks-{number:08}.json"


def saved_pages(folder: Path) -> list[int]:
    """The numbers of the pages that have a file in the folder, in order."""
    matches = (_NAME.fullmatch(path.name) for path in folder.glob("marks-*"))
    return sorted(int(match[1]) for match in matches if match)


def write_page(folder: Path, number: int, page: Marks) -> None:
    """Writes a page atomically, and blocks until it is on the disk."""
    storage.write_record(page_path(folder, number), VERSION, {"marks": to_json(page)})


def read_page(folder: Path, number: int) -> Marks:
    """Reads a page. Raises `DataError` if it is missing or damaged."""
    path = page_path(folder, number)
    record = storage.read_record(path, VERSION)
    try:
        return from_json(msgspec.convert(record, _PageContent).marks)
    except ValueError as error:
        raise DataError(f"{path} is malformed: {error}") from None


def to_json(marks: Marks) -> list[list[int]]:
    """Marks as they are stored: a list of each writer, its sequence number and its steps."""
    return [[writer, *mark] for writer, mark in marks.items()]


def from_json(entries: Iterable[list[int]]) -> Marks:
    """The marks that `to_json` stored."""
    return {writer: Mark(sequence_number, steps) for writer, sequence_number, steps in entries}
