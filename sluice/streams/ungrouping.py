"""Splits a `tf.data` dataset of groups of batches into single batches, faster than `unbatch`.

TensorFlow's own iterator takes longer to hand a batch to Python than Sluice takes to make it. The
classes here build on TensorFlow's private ones, so that they still pass for a dataset and its
iterator.
"""

import collections
import itertools
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import tensorflow as tf
from tensorflow.python.data.ops import dataset_ops, iterator_ops
from tensorflow.python.framework import ops

from sluice_core.tf_data import prefetched

_FlatBatch = Sequence[tf.Tensor]  # A batch's tensors, in the order of `tf.nest.flatten`.


class UngroupedDataset(dataset_ops.UnaryUnchangedStructureDataset):
    """The batches of an endless dataset of groups of batches, prefetched to `device`.

    A loop in Python gets an iterator that splits a whole group at once. To everything else, such
    as `map` or a `tf.function`, this is `groups.unbatch()`.
    """

    def __init__(self, groups: tf.data.Dataset, device: str | None) -> None:
        batches = prefetched(groups.prefetch(1).unbatch(), device)
        super().__init__(batches, batches._variant_tensor)  # noqa: SLF001, RUF100
        self._groups = prefetched(groups, device)

    def __iter__(self) -> Any:
        if not tf.executing_eagerly():
            return super().__iter__()
        with ops.colocate_with(self._variant_tensor):
            return _SplittingIterator(self, self._groups)


class _SplittingIterator(iterator_ops.OwnedIterator):
    """Hands out the batches of one group after another. In a `tf.function` it is TensorFlow's own.

    Threads may share it without a lock. Each batch is popped from a deque, which is atomic, and a
    thread that finds none there fetches a group for all of them from TensorFlow's iterator.
    """

    def __init__(self, dataset: tf.data.Dataset, groups: tf.data.Dataset) -> None:
        super().__init__(dataset)
        self._pack = _packer(dataset.element_spec, itertools.count())
        self._groups = iter(groups)
        self._ready: collections.deque[_FlatBatch] = collections.deque()

    def __next__(self) -> Any:
        if not tf.executing_eagerly():
            return super().__next__()
        try:
            batch = self._ready.pop()
        except IndexError:
            batch = None
        if batch is None:
            *others, batch = self._split_next_group()
            self._ready.extend(others)
        return self._pack(batch)

    def _split_next_group(self) -> list[_FlatBatch]:
        """Blocks until the next group has been read, and returns its batches."""
        tensors = tf.nest.flatten(next(self._groups))
        with tf.device(tensors[0].device):
            slices = [tf.unstack(tensor) for tensor in tensors]
        return list(zip(*slices, strict=True))


def _packer(spec: Any, positions: Iterator[int]) -> Callable[[_FlatBatch], Any]:
    """Returns a function that packs flat tensors into a nest like `spec`.

    It does what `tf.nest.pack_sequence_as` does, but walks the spec once and not for each batch.
    `positions` yields the position of each of the spec's leaves among the flat tensors.
    """
    if isinstance(spec, tf.TensorSpec):
        return operator.itemgetter(next(positions))
    if type(spec) is dict:
        # A dict is flattened in the order of its sorted keys.
        packers_by_key = {key: _packer(spec[key], positions) for key in sorted(spec)}
        return lambda tensors: {key: packers_by_key[key](tensors) for key in spec}
    if isinstance(spec, tuple):
        packers = [_packer(part, positions) for part in spec]
        make_tuple = getattr(spec, "_make", tuple)  # A named tuple keeps its type.
        return lambda tensors: make_tuple([pack(tensors) for pack in packers])
    own_positions = [next(positions) for _ in tf.nest.flatten(spec)]
    return lambda tensors: tf.nest.pack_sequence_as(spec, [tensors[i] for i in own_positions])
