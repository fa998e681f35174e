"""Sorts rows into episodes."""

import collections
import itertools
from collections.abc import Iterable, Iterator
from typing import IO

import numpy as np

from sluice_client.errors import ConfigError
from sluice_client.wire.blocks import INDEX, KIND, SOURCE, source_id
from sluice_client.wire.layout import FIRST, LAST, Layout, RowKind
from sluice_client.wire.message import Message

from .steps import BATCH_BYTES, NEXT, Steps, array_name, ends, row_dtype

_STEP_TYPES = ("step_type", "next_step_type")
_NO_ROW = -2  # An index that neither follows nor precedes a row's.


class EpisodeSorter:
    """Sorts rows by environment in a scratch file, since open episodes may be all of replay."""

    def __init__(self, file: IO[bytes], layout: Layout) -> None:
        scalars = {field.name for field in layout.fields if not field.shape}
        needed = ("reward", "discount") if layout.alignment == "trajectory" else ("reward",)
        for name in (name for name in needed if name not in scalars):
            raise ConfigError(
                f"{name} is not one number a step in this replay, as a dataset needs. "
                "Read such steps with SequenceStream."
            )
        self.layout = layout
        self._file = file
        self._dtype = row_dtype(layout, (SOURCE, "int64"), (INDEX, "int64"))
        self._pending = bytearray()
        self._lanes: list[list[tuple[int, int]]] = []  # Each environment's offsets and lengths.
        self._open: dict[int, list[tuple[int, int]]] = collections.defaultdict(list)

    def add(self, message: Message) -> None:
        kinds, header = message.kinds, message.header
        rows = np.empty(kinds.shape, self._dtype)
        rows[KIND] = kinds
        rows[SOURCE] = source_id(header.writer, 0) + np.arange(kinds.shape[1])
        rows[INDEX] = np.cumsum(kinds != RowKind.IDLE.value, axis=0) - 1 + header.first_rows
        for name, column in message.columns.items():
            rows[name] = column
        self._pending += rows[kinds < RowKind.IDLE.value].tobytes()
        if len(self._pending) >= BATCH_BYTES:
            self._spill()

    def end_journal(self) -> None:
        self._spill()
        self._lanes += self._open.values()
        self._open.clear()

    def steps(self) -> Iterator[Steps]:
        for extents in self._lanes:
            yield from _close_episodes(self._pair_rows(extents))
        self._file.truncate(0)

    def _spill(self) -> None:
        rows, self._pending = np.frombuffer(self._pending, self._dtype), bytearray()
        rows = rows.take(np.argsort(rows[SOURCE], kind="stable"))
        sources, starts = np.unique(rows[SOURCE], return_index=True)
        for source, part in zip(sources.tolist(), np.split(rows, starts)[1:], strict=True):
            self._open[source].append((self._file.tell(), part.nbytes))
            self._file.write(part.view(np.uint8).data)

    def _pair_rows(self, extents: list[tuple[int, int]]) -> Iterator[tuple[np.ndarray, Steps]]:
        """One environment's steps, each from two rows, with the index of the first of those."""
        edge = np.zeros(1, self._dtype)
        edge[INDEX] = _NO_ROW
        last, last_follows = edge.tobytes(), False
        for data in itertools.chain((self._read(*extent) for extent in extents), [last]):
            rows = np.frombuffer(last + data, self._dtype)
            follows = np.append(last_follows, np.diff(rows[INDEX]) == 1)
            last, last_follows = rows[-1:].tobytes(), follows[-1]
            cut = _trajectory_steps if self.layout.alignment == "trajectory" else _gymnasium_steps
            at, steps, is_first = cut(self.layout, rows, follows[1:])
            if len(at):
                yield rows[INDEX][at], steps | {"start_missing": ~follows[at] & ~is_first}

    def _read(self, offset: int, length: int) -> bytes:
        self._file.seek(offset)
        return self._file.read(length)


def _gymnasium_steps(
    layout: Layout, rows: np.ndarray, joined: np.ndarray
) -> tuple[np.ndarray, Steps, np.ndarray]:
    ended = rows["terminated"] | rows["truncated"]
    at = np.flatnonzero(joined & (rows[KIND][1:] == RowKind.STEP.value) & ~ended[:-1])
    steps = _gather(layout, rows, before=at, taken=at + 1, after=at + 1)
    return at, steps, rows[KIND][at] == RowKind.RESET.value


def _trajectory_steps(
    layout: Layout, rows: np.ndarray, joined: np.ndarray
) -> tuple[np.ndarray, Steps, np.ndarray]:
    now, following = (rows[name] for name in _STEP_TYPES)
    joined = joined & (following[:-1] == now[1:])  # A script may reset an environment at any time.
    ended = following == LAST
    terminated = ended & (rows["discount"] == 0)
    at = np.flatnonzero((now[:-1] != LAST) & (joined | terminated[:-1]))
    steps = _gather(layout, rows, before=at, taken=at, after=at + joined[at])
    steps |= {"terminals": terminated[at], "timeouts": (ended & ~terminated)[at]}
    return at, steps, now[at] == FIRST


def _gather(
    layout: Layout, rows: np.ndarray, *, before: np.ndarray, taken: np.ndarray, after: np.ndarray
) -> Steps:
    steps: Steps = {}
    for field in layout.fields:
        name, column = array_name(field), rows[field.name]
        if field.path[0] == "observation":
            steps |= {name: column[before], NEXT + name: column[after]}
        elif field.name not in _STEP_TYPES:
            steps[name] = column[taken]
    return steps


def _close_episodes(batches: Iterable[tuple[np.ndarray, Steps]]) -> Iterator[Steps]:
    """Gives a time limit to each step that neither ends its episode nor has a successor."""
    padded = itertools.chain(batches, [(np.array([_NO_ROW]), {})])
    for (index, steps), (later, _) in itertools.pairwise(padded):
        unfinished = (np.diff(index, append=later[0]) != 1) & ~ends(steps)
        yield steps | {"timeouts": steps["timeouts"] | unfinished, "unfinished": unfinished}
