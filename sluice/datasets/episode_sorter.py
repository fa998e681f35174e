"""Sorts a journal's messages, in which environments are interleaved, into episodes.

A row is one time step of one environment.
"""

import collections
from collections.abc import Iterator
from typing import IO, NamedTuple

import numpy as np

from sluice_client.errors import ConfigError
from sluice_client.wire.blocks import INDEX, KIND, SOURCE, source_id
from sluice_client.wire.layout import Layout, RowKind, is_stored
from sluice_client.wire.message import Message

from . import rows_to_steps
from .steps import BATCH_BYTES, Steps, row_dtype


class _Extent(NamedTuple):
    """The bytes of the scratch file that hold some successive rows of one environment."""

    offset: int
    length: int


class EpisodeSorter:
    """Takes messages in the order of arrival, and gives their steps one episode after another.

    The rows wait in a scratch file, because the episodes that are still open may be all of replay.
    Call `add` for each message, `end_journal` after each journal, and then `steps` or `rows`.

    Args:
        file: An empty scratch file, open for reading and writing. The caller closes it.
        layout: The fields of every message's rows.

    Raises:
        ConfigError: The rows are an actor's or an observer's, and do not have one reward each.
    """

    def __init__(self, file: IO[bytes], layout: Layout) -> None:
        if layout.alignment != "nest":
            _check_scalar_fields(layout)
        self.layout = layout
        self._file = file
        self._dtype = row_dtype(layout, (SOURCE, "int64"), (INDEX, "int64"))
        self._unsorted_rows = bytearray()
        # Where each environment's rows lie: by its id for this journal, and then for earlier ones.
        self._current_extents: dict[int, list[_Extent]] = collections.defaultdict(list)
        self._finished_extents: list[list[_Extent]] = []

    def add(self, message: Message) -> None:
        """Takes the rows of one message. Each writer's messages must come in order."""
        kinds = message.kinds  # [calls, envs]
        header = message.header
        rows = np.empty(kinds.shape, self._dtype)
        rows[KIND] = kinds
        rows[SOURCE] = source_id(header.writer, message.first_env) + np.arange(kinds.shape[1])
        # A withheld row (a gap) has an index, so the rows on its two sides are not consecutive.
        has_index = kinds != RowKind.IDLE.value
        rows[INDEX] = np.cumsum(has_index, axis=0) - 1 + header.first_rows
        for name, column in message.columns.items():
            rows[name] = column
        self._unsorted_rows += rows[is_stored(kinds)].tobytes()
        if len(self._unsorted_rows) >= BATCH_BYTES:
            self._write_sorted_rows()

    def end_journal(self) -> None:
        """Marks the end of one journal, so that no later row continues one of its episodes."""
        self._write_sorted_rows()
        self._finished_extents += self._current_extents.values()
        self._current_extents.clear()

    def steps(self) -> Iterator[Steps]:
        """Yields all steps, by environment and then by time, and then empties the scratch file."""
        for extents in self._finished_extents:
            yield from rows_to_steps.steps_of(self.layout, self._dtype, map(self._read, extents))
        self._file.truncate(0)

    def rows(self) -> Iterator[tuple[int, np.ndarray]]:
        """Like `steps`, but yields the rows themselves, with their environment's number from 0.

        A batch of rows is a structured array, with `INDEX` and each of the layout's fields.
        """
        for number, extents in enumerate(self._finished_extents):
            for extent in extents:
                yield number, np.frombuffer(self._read(extent), self._dtype)
        self._file.truncate(0)

    def _write_sorted_rows(self) -> None:
        """Moves the rows in memory to the scratch file, as one extent for each environment."""
        rows = np.frombuffer(self._unsorted_rows, self._dtype)
        self._unsorted_rows = bytearray()
        rows = rows.take(np.argsort(rows[SOURCE], kind="stable"))
        sources, starts = np.unique(rows[SOURCE], return_index=True)
        parts = np.split(rows, starts)[1:]  # Nothing comes before the first start.
        for source, part in zip(sources.tolist(), parts, strict=True):
            self._current_extents[source].append(_Extent(self._file.tell(), part.nbytes))
            self._file.write(part.view(np.uint8).data)

    def _read(self, extent: _Extent) -> bytes:
        self._file.seek(extent.offset)
        return self._file.read(extent.length)


def _check_scalar_fields(layout: Layout) -> None:
    scalars = {field.name for field in layout.fields if not field.shape}
    needed = ("reward", "discount") if layout.alignment == "trajectory" else ("reward",)
    for name in needed:
        if name not in scalars:
            raise ConfigError(
                f"{name} is not one number a step in this replay, as a dataset needs. "
                "Read such steps with SequenceStream."
            )
