"""Turns the columns of a batch of sequences into the nest that their writer gave."""

from typing import Any

import numpy as np

from sluice_client.batch import Batch
from sluice_client.wire import nest
from sluice_client.wire.layout import DATA, Layout, path_name
from sluice_client.wire.nest import Node, Path

from .decoding import Columns
from .row_sequences import ENDS_EPISODE, MASK
from .sample_pool import AGE, KEY
from .sequence_reader import WEIGHT


class BatchAssembler:
    """Makes a `Batch` of the columns that an extractor such as `RowSequences` gathered.

    Args:
        node: The containers of the batch's `data`.
        prefix: What the name of each leaf's column has before the leaf's own path.
        drops_time_axis: Whether the columns have a time axis of one row, which a batch has not.
    """

    def __init__(self, node: Node, prefix: Path = (), *, drops_time_axis: bool = False) -> None:
        self._drops_time_axis = drops_time_axis
        self._names = [*map(path_name, nest.leaf_paths(node, prefix)), MASK, ENDS_EPISODE]
        self._build = nest.builder(node)

    @classmethod
    def for_rows(cls, layout: Layout, *, has_time_axis: bool) -> "BatchAssembler":
        """Makes one for sequences of rows with this layout.

        The rows of Sluice's actors and of a `BlockObserver` do not say what containers they had,
        and come as nested dicts.
        """
        if layout.nest is None:
            node = _dicts([field.path for field in layout.fields])
            return cls(node, drops_time_axis=not has_time_axis)
        return cls(layout.nest, (DATA,), drops_time_axis=not has_time_axis)

    def assemble(self, columns: Columns) -> Batch:
        """Returns a batch whose arrays are those of `columns`, or views of them."""
        arrays: list[Any] = list(map(columns.__getitem__, self._names))
        if self._drops_time_axis:
            arrays = [array[:, 0] for array in arrays]
        keys = columns[KEY]
        weights = columns[WEIGHT] if WEIGHT in columns else np.ones(len(keys), np.float32)
        return Batch(self._build(arrays), keys, weights, arrays[-2], arrays[-1], columns[AGE])


def _dicts(paths: list[Path]) -> Node:
    """Describes nested dicts that have their leaves at these paths."""
    if () in paths:
        return Node()
    keys = tuple(dict.fromkeys(path[0] for path in paths))
    children = [_dicts([path[1:] for path in paths if path[0] == key]) for key in keys]
    return Node("dict", tuple(children), keys)
