"""Presents the NumPy batches of a `SequenceReader` as `tf.data` datasets of nested tensors."""

import functools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import tensorflow as tf
import tree

from sluice_client.reading.decoding import Columns
from sluice_client.reading.sample_pool import KEY
from sluice_client.reading.sequence_reader import WEIGHT, SequenceReader
from sluice_client.wire.layout import path_name
from sluice_core.tf_data import from_batches, group_size

from .rollout_queue import RolloutQueue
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
    take = functools.partial(reader.take, batch_size, until_empty=until_empty)
    return _dataset(take, step_spec, (None if until_empty else batch_size,), length)


def rollout_dataset(
    queue: RolloutQueue,
    step_spec: Any,
    batch_size: int,
    length: int,
    preprocess_fn: Callable[[Any], Any] | None,
) -> tf.data.Dataset:
    """Returns a dataset of the queue's batches, each in a pair with an empty sample info."""
    polls = from_batches(queue.polls, tf.TensorSpec((), tf.bool))
    batches = _dataset(queue.pop, step_spec, (batch_size,), length)
    preprocess = preprocess_fn or (lambda batch: batch)
    ready = tf.data.Dataset.zip(polls.filter(tf.identity), batches)
    pairs = ready.map(lambda _, batch: (preprocess(batch), ()))
    # `PPOLearner` starts a dataset again when it ends, and so would spin on a closed stream's.
    # This makes the end an error, which stops TensorFlow's reading ahead.
    return pairs.apply(tf.data.experimental.assert_cardinality(tf.data.INFINITE_CARDINALITY))


def sampled_dataset(
    reader: SequenceReader, step_spec: Any, batch_size: int, length: int, *, device: str | None
) -> tf.data.Dataset:
    """Returns an endless dataset whose batches are read in groups and prefetched to `device`."""
    leaves = tree.flatten(step_spec)
    step_bytes = sum(leaf.shape.num_elements() * leaf.dtype.size for leaf in leaves)
    batches_in_group = group_size(batch_size * length * step_bytes, _MOST_BATCHES_IN_GROUP)
    take = functools.partial(reader.take, batches_in_group * batch_size)
    outer_shape = (batches_in_group, batch_size)
    groups = _dataset(take, step_spec, outer_shape, length, prioritized=reader.prioritized)
    return UngroupedDataset(groups, device)


@tf.autograph.experimental.do_not_convert  # `PPOLearner` makes its datasets inside a graph.
def _dataset(
    take: Callable[[], Columns | None],
    step_spec: Any,
    outer_shape: tuple[Any, ...],
    length: int,
    *,
    prioritized: bool = False,
) -> tf.data.Dataset:
    """Returns a dataset of nests like `step_spec`, each leaf [*outer_shape, length, ...].

    `take` returns the sequences of one element, or None at the end. With `(None,)` for
    `outer_shape`, their number may vary.
    """
    structure = tree.traverse(_list_to_tuple, step_spec, top_down=False)
    leaves = [
        _Leaf(path_name(path), (length, *spec.shape), spec.dtype)
        for path, spec in tree.flatten_with_path(structure)
    ]
    if prioritized:
        structure = (structure, {"key": None, "weight": None})
        leaves += [_Leaf(KEY, (), tf.int64), _Leaf(WEIGHT, (), tf.float32)]

    def elements() -> Iterator[Any]:
        while (batch := take()) is not None:
            arrays = [batch[leaf.name] for leaf in leaves]
            if len(outer_shape) > 1:
                arrays = [array.reshape(*outer_shape, *array.shape[1:]) for array in arrays]
            yield tree.unflatten_as(structure, arrays)

    specs = [tf.TensorSpec((*outer_shape, *leaf.shape), leaf.dtype) for leaf in leaves]
    return from_batches(elements, tree.unflatten_as(structure, specs))


def _list_to_tuple(node: Any) -> Any:
    """`tf.data` would take a list in a nest for a tensor."""
    return tuple(node) if isinstance(node, list) else node
