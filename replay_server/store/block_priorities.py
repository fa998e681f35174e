"""Each block's priority, saved by the rows that it holds, since Reverb's keys do not last."""

import base64
import logging
import time
from pathlib import Path

import numpy as np

from sluice_client.errors import DataError
from sluice_core.runs import storage

_log = logging.getLogger("sluice")

VERSION = 1
FILE = "priorities.json"

_SAVE_SECONDS = 10.0
_LEAST = 1e-6  # A block whose priority were 0 would never be drawn, and so never get another.
_ENTRY = np.dtype([("source", "<i8"), ("first", "<i8"), ("last", "<i8"), ("priority", "<f8")])

Rows = tuple[int, int, int]  # A block's source, and the numbers of its first and last own row.


class BlockPriorities:
    def __init__(self, folder: Path | None) -> None:
        self._path = None if folder is None else folder / FILE
        self._rows: dict[int, Rows] = {}
        self._values: dict[int, float] = {}
        self._highest = 1.0
        self._saved: dict[int, np.ndarray] = {}
        self._changed, self._saved_at = False, time.monotonic()
        if self._path is not None and self._path.exists():
            self._load(self._path)

    def initial(self, rows: Rows) -> float:
        """The saved priority of the block's middle row or, for new rows, the highest so far."""
        source, middle = rows[0], (rows[1] + rows[2]) // 2
        if (saved := self._saved.get(source)) is not None:
            place = np.searchsorted(saved["first"], middle, side="right") - 1
            if place >= 0 and middle <= saved["last"][place]:
                return float(saved["priority"][place])
        return self._highest

    def add(self, key: int, rows: Rows, priority: float) -> None:
        self._rows[key], self._values[key] = rows, priority

    def remove(self, keys: list[int]) -> None:
        for key in keys:
            del self._rows[key], self._values[key]

    def update(self, priorities: dict[int, float]) -> dict[int, float]:
        """Returns those that are for blocks of this server."""
        known = {key: max(p, _LEAST) for key, p in priorities.items() if key in self._values}
        self._values.update(known)
        self._highest = max([self._highest, *known.values()])
        self._changed |= bool(known)
        return known

    def save(self, *, now: bool) -> None:
        due = now or time.monotonic() - self._saved_at >= _SAVE_SECONDS
        if self._path is not None and self._changed and due:
            entries = np.array([(*self._rows[k], p) for k, p in self._values.items()], _ENTRY)
            content = {"highest": self._highest, "blocks": base64.b64encode(entries.data).decode()}
            storage.write_record(self._path, VERSION, content)
            self._changed, self._saved_at = False, time.monotonic()

    def _load(self, path: Path) -> None:
        try:
            content = storage.read_record(path, VERSION)
        except DataError as error:
            _log.warning("Saved priorities are damaged: %s. Kept the file as %s. Every block "
                         "starts level.", error, storage.set_aside(path))  # fmt: skip
            return
        self._highest = content["highest"]
        entries = np.sort(np.frombuffer(base64.b64decode(content["blocks"]), _ENTRY))
        sources, starts = np.unique(entries["source"], return_index=True)
        self._saved = dict(zip(sources.tolist(), np.split(entries, starts[1:]), strict=False))
