"""Turns the rows of a `Writer` into arrays to export. Sluice gives their fields no meaning."""

from collections.abc import Iterator

import msgspec
import numpy as np

from sluice_client.wire.blocks import INDEX
from sluice_client.wire.layout import IS_LAST, Layout

from .episode_sorter import EpisodeSorter
from .progress import Progress

# No name of the user's can clash with these, since all of theirs are under `data`.
STREAM = "stream"
ROW_NUMBER = "row_number"
NEST = "sluice_nest"


def description(layout: Layout) -> dict[str, np.ndarray]:
    """Returns the array that says which containers the rows had, as their names alone do not."""
    return {NEST: np.array(msgspec.json.encode(layout.nest).decode())}


def batches(sorter: EpisodeSorter, written: Progress) -> Iterator[dict[str, np.ndarray]]:
    """Yields every row as it was written, by environment and then by time, and counts them."""
    for stream, rows in sorter.rows():
        arrays = {field.name: rows[field.name] for field in sorter.layout.fields}
        arrays[STREAM] = np.full(len(rows), stream, np.int64)
        arrays[ROW_NUMBER] = rows[INDEX]
        written.add(len(rows))
        written.episodes += np.count_nonzero(rows[IS_LAST])
        yield arrays
