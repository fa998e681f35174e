"""Presents the NumPy batches of a `SequenceReader` as `tf.data` datasets of nested tensors."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import tensorflow as tf
import tree

from sluice_client.reading.sample_pool import KEY
from sluice_client.reading.sequence_reader import WEIGHT, SequenceReader
from sluice_client.wire.layout import path_name
from sluice_core.tf_data import from_batches, group_size

from .ungrouping import UngroupedDataset

_MOST_BATCHES_IN_GROUP = 128


class _Leaf(NamedTuple):
    """One tensor of a dataset's element."""

    name: str  # The reader's name for its array.
    shape: tuple[int, ...]  # Its shape for one sequence.
    dtype: tf.DType


def read_once_dataset(
    reader: SequenceReader, step_spec: Any, batch_size: int, length: int, *, until_empty: bool
) -> tf.data.Dataset:
    """Returns a dataset that takes each batch only when it is asked for, and so loses none."""
    return _dataset(reader, step_spec, (batch_size,), length, until_empty=until_empty)


def sampled_dataset(
    reader: SequenceReader, step_spec: Any, batch_size: int, length: int, *, device: str | None
) -> tf.data.Dataset:
    """Returns an endless dataset whose batches are read in groups and prefetched to `device`."""
    leaves = tree.flatten(step_spec)
    step_bytes = sum(leaf.shape.num_elements() * leaf.dtype.size for leaf in leaves)
    batches_in_group = group_size(batch_size * length * step_bytes, _MOST_BATCHES_IN_GROUP)
    groups = _dataset(reader, step_spec, (batches_in_group, batch_size), length, until_empty=False)
    return UngroupedDataset(groups, device)


def _dataset(
    reader: SequenceReader,
    step_spec: Any,
    outer_shape: tuple[int, ...],
    length: int,
    *,
    until_empty: bool,
) -> tf.data.Dataset:
    """Returns a dataset of nests like `step_spec`, each leaf [*outer_shape, length, ...].

    With `until_empty` the first axis has no fixed size, since the last element may be smaller.
    """
    structure = tree.traverse(_list_to_tuple, step_spec, top_down=False)
    leaves = [
        _Leaf(path_name(path), (length, *spec.shape), spec.dtype)
        for path, spec in tree.flatten_with_path(structure)
    ]
    if reader.prioritized:
        structure = (structure, {"key": None, "weight": None})
        leaves += [_Leaf(KEY, (), tf.int64), _Leaf(WEIGHT, (), tf.float32)]
    sequence_count = math.prod(outer_shape)
    spec_shape = (None, *outer_shape[1:]) if until_empty else outer_shape

    def elements() -> Iterator[Any]:
        while (batch := reader.take(sequence_count, until_empty=until_empty)) is not None:
            arrays = [batch[leaf.name] for leaf in leaves]
            if len(outer_shape) > 1:
                arrays = [array.reshape(*outer_shape, *array.shape[1:]) for array in arrays]
            yield tree.unflatten_as(structure, arrays)

    specs = [tf.TensorSpec((*spec_shape, *leaf.shape), leaf.dtype) for leaf in leaves]
    return from_batches(elements, tree.unflatten_as(structure, specs))


def _list_to_tuple(node: Any) -> Any:
    """`tf.data` would take a list in a nest for a tensor."""
    return tuple(node) if isinstance(node, list) else node
