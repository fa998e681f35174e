"""Turns the rows of a `Writer` into arrays to export. Sluice gives their fields no meaning."""

from collections.abc import Iterator

import numpy as np

from sluice_client.wire.blocks import INDEX
from sluice_client.wire.layout import IS_LAST

from .episode_sorter import EpisodeSorter
from .progress import Progress

# No name of the user's can clash with these, since all of theirs are under `data`.
_STREAM = "stream"
_ROW_NUMBER = "row_number"


def batches(sorter: EpisodeSorter, written: Progress) -> Iterator[dict[str, np.ndarray]]:
    """Yields every row as it was written, by environment and then by time, and counts them."""
    for stream, rows in sorter.rows():
        arrays = {field.name: rows[field.name] for field in sorter.layout.fields}
        arrays[_STREAM] = np.full(len(rows), stream, np.int64)
        arrays[_ROW_NUMBER] = rows[INDEX]
        written.add(len(rows))
        written.episodes += np.count_nonzero(rows[IS_LAST])
        yield arrays
