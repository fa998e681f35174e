"""Keeps the sampling priority of each block, and saves the priorities for a restarted server.

A restored block has a new key, and may have other bounds. So a priority is saved under the rows
(time steps of one environment) that its block owns.
"""

import base64
import logging
import time
from pathlib import Path

import numpy as np

from sluice_client.errors import DataError
from sluice_core.runs import storage

from .interface import RowRange

_log = logging.getLogger("sluice")

VERSION = 1
FILE = "priorities.json"

_SAVE_SECONDS = 10.0
# A block whose priority were 0 would never be drawn, and so would never get another.
_LEAST_PRIORITY = 1e-6
_ENTRY = np.dtype([("source", "<i8"), ("first", "<i8"), ("last", "<i8"), ("priority", "<f8")])


class BlockPriorities:
    """The priorities of the blocks in a table, by their keys in Reverb.

    Args:
        folder: Where they are saved, and loaded from at once. With None, they are not saved.
    """

    def __init__(self, folder: Path | None) -> None:
        self._path = None if folder is None else folder / FILE
        self._rows: dict[int, RowRange] = {}
        self._priorities: dict[int, float] = {}
        self._highest = 1.0
        self._loaded_by_source: dict[int, np.ndarray] = {}  # Sorted arrays of `_ENTRY`.
        self._has_changed = False
        self._saved_at = time.monotonic()
        if self._path is not None and self._path.exists():
            self._load(self._path)

    def initial(self, rows: RowRange) -> float:
        """The priority for a new block: that saved for its middle row, or the highest so far."""
        loaded = self._loaded_by_source.get(rows.source)
        if loaded is not None:
            middle = (rows.first + rows.last) // 2
            position = np.searchsorted(loaded["first"], middle, side="right") - 1
            if position >= 0 and middle <= loaded["last"][position]:
                return float(loaded["priority"][position])
        return self._highest

    def add(self, key: int, rows: RowRange, priority: float) -> None:
        """Notes a block that has been put in the table."""
        self._rows[key] = rows
        self._priorities[key] = priority

    def remove(self, keys: list[int]) -> None:
        """Forgets blocks that have been deleted from the table."""
        for key in keys:
            del self._rows[key]
            del self._priorities[key]

    def update(self, priorities: dict[int, float]) -> dict[int, float]:
        """Takes new priorities by key, and returns those to pass on to the table.

        A key is left out if its block has been evicted or is on another server. A priority of 0
        becomes a tiny positive one, so that its block can still be drawn.
        """
        applied = {
            key: max(priority, _LEAST_PRIORITY)
            for key, priority in priorities.items()
            if key in self._priorities
        }
        if applied:
            self._priorities.update(applied)
            self._highest = max(self._highest, *applied.values())
            self._has_changed = True
        return applied

    def save(self, *, final: bool) -> None:
        """Writes the file if a priority has changed: every few seconds, or at once if `final`.

        Raises:
            SluiceError: The file cannot be written.
        """
        is_due = final or time.monotonic() - self._saved_at >= _SAVE_SECONDS
        if self._path is None or not self._has_changed or not is_due:
            return
        entries = [(*self._rows[key], priority) for key, priority in self._priorities.items()]
        encoded = base64.b64encode(np.array(entries, _ENTRY).data).decode()
        storage.write_record(self._path, VERSION, {"highest": self._highest, "blocks": encoded})
        self._has_changed = False
        self._saved_at = time.monotonic()

    def _load(self, path: Path) -> None:
        try:
            content = storage.read_record(path, VERSION)
        except DataError as error:
            kept_as = storage.set_aside(path)
            _log.warning(
                "Saved priorities are damaged: %s. Kept the file as %s. Every block starts level.",
                error,
                kept_as,
            )
            return
        self._highest = content["highest"]
        entries = np.sort(np.frombuffer(base64.b64decode(content["blocks"]), _ENTRY))
        sources, starts = np.unique(entries["source"], return_index=True)
        entries_of_each_source = np.split(entries, starts[1:])
        self._loaded_by_source = dict(zip(sources.tolist(), entries_of_each_source, strict=False))
