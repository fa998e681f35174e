"""Turns the columns of a batch of sequences into the nest that their writer gave."""

from typing import Any, Literal, TypeAlias

import numpy as np

from sluice_client.batch import Batch
from sluice_client.wire import nest
from sluice_client.wire.layout import Layout, path_name
from sluice_client.wire.nest import Node, Path

from .decoding import Columns
from .row_parts import containers_of
from .sample_pool import AGE, KEY
from .sequence_reader import WEIGHT
from .window_rows import ENDS_EPISODE, MASK

TimeAxis: TypeAlias = Literal["kept", "dropped", "trimmed"]


class BatchAssembler:
    """Makes a `Batch` of the columns that an extractor such as `RowSequences` gathered.

    Args:
        node: The containers of the batch's `data`.
        prefix: What the name of each leaf's column has before the leaf's own path.
        time_axis: What becomes of the columns' second axis. "dropped" is for one of a single row,
            and "trimmed" ends it with the batch's longest sequence.
    """

    def __init__(self, node: Node, prefix: Path = (), *, time_axis: TimeAxis = "kept") -> None:
        self._time_axis = time_axis
        self._names = [*map(path_name, nest.leaf_paths(node, prefix)), MASK, ENDS_EPISODE]
        self._build = nest.builder(node)

    @classmethod
    def for_rows(cls, layout: Layout, time_axis: TimeAxis = "kept") -> "BatchAssembler":
        """Makes one for sequences of rows with this layout."""
        return cls(*containers_of(layout), time_axis=time_axis)

    def assemble(self, columns: Columns) -> Batch:
        """Returns a batch of `columns`, whose arrays it may share and does not change."""
        arrays: list[Any] = list(map(columns.__getitem__, self._names))
        if self._time_axis == "dropped":
            arrays = [array[:, 0] for array in arrays]
        elif self._time_axis == "trimmed":
            longest = np.count_nonzero(columns[MASK].any(axis=0))
            arrays = [np.ascontiguousarray(array[:, :longest]) for array in arrays]
        keys = columns[KEY]
        weights = columns[WEIGHT] if WEIGHT in columns else np.ones(len(keys), np.float32)
        return Batch(self._build(arrays), keys, weights, arrays[-2], arrays[-1], columns[AGE])
