"""Draws blocks from a catalog, and reads them from the disk for a table of draws.

A block is a run of rows (time steps of one environment).
"""

import collections
import logging
from collections.abc import Callable, Iterator

import numpy as np

from sluice_client.errors import DataError

from ..durability import archive_files
from ..durability.archive import Archive
from .catalog import Catalog, Draw, Listing
from .draw_requests import DrawRequests

_log = logging.getLogger("sluice")


class DiskDraws:
    """Makes the draws for one table. One thread at a time calls `draw`.

    Args:
        table: The table's name.
        catalog: Lists the blocks.
        archive: Holds them.
        remove: Takes these blocks out of the buffer, and returns the keys of those that it had.

    Attributes:
        requests: Makes the requests for the buffer's blocks. Set it before the first is listed.
        from_arrival: Only the blocks with a row of this arrival number or more are drawn.
    """

    requests: DrawRequests

    def __init__(
        self,
        table: str,
        catalog: Catalog,
        archive: Archive,
        remove: Callable[[list[int]], list[int]],
    ) -> None:
        self.from_arrival = -1
        self._table = table
        self._catalog = catalog
        self._archive = archive
        self._remove = remove
        self._rng = np.random.default_rng()
        self._lost_blocks: collections.Counter[int] = collections.Counter()  # By file.
        self._lost_steps: collections.Counter[int] = collections.Counter()  # By file.

    def draw(self, count: int) -> Iterator[bytes]:
        """Yields a serialized `InsertRequest` for each of `count` draws that could be read.

        A damaged block is logged and removed. Raises `ConfigError` if a file cannot be opened.
        """
        if not count:
            return
        draws = self._catalog.draw(count, self._rng, self.from_arrival)
        for entry in {draw.listing.entry for draw in draws if draw.listing.chunk is None}:
            archive_files.read_ahead(self._archive.folder, entry)
        chunks: dict[int, bytes | memoryview] = {}  # A small buffer gives a block often.
        for draw in draws:
            try:
                if draw.key not in chunks:
                    chunks[draw.key] = self._chunk_of(draw.listing)
                yield self.requests.make(chunks[draw.key], draw.key, self._table, draw.probability)
            except DataError as error:
                self._give_up(draw, error)

    def _chunk_of(self, listing: Listing) -> bytes | memoryview:
        return listing.chunk or archive_files.read_block(self._archive.folder, listing.entry).chunk

    def _give_up(self, draw: Draw, error: DataError) -> None:
        entry = draw.listing.entry
        was_evicted = entry.file < self._archive.numbers.start
        if not self._remove([draw.key]) or was_evicted:
            return
        self._lost_blocks[entry.file] += 1
        self._lost_steps[entry.file] += entry.steps
        if self._lost_blocks[entry.file].bit_count() == 1:  # A missing file has hundreds.
            _log.warning(
                "Saved replay is damaged: %s: a block with %d steps is lost, which makes %d steps "
                "of that file so far. `sluice inspect` counts them all.",
                error,
                entry.steps,
                self._lost_steps[entry.file],
            )
