"""NumPy batches as a `tf.data` stream."""

import itertools
import operator
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import tensorflow as tf
from tensorflow.python.data.ops import dataset_ops, iterator_ops
from tensorflow.python.framework import ops
from tf_agents.trajectories import Trajectory

from sluice_client.wire.layout import Field, Path
from sluice_core.tf_data import prefetched


def infer_spec(fields: Sequence[Field]) -> Trajectory:
    """The spec of one step, with dicts for named parts and tuples for numbered ones."""
    return Trajectory(*(_nest(fields, (name,)) for name in Trajectory._fields))


def _nest(fields: Sequence[Field], path: Path) -> Any:
    below = [field for field in fields if field.path[: len(path)] == path]
    if below and below[0].path == path:
        return tf.TensorSpec(below[0].shape, below[0].dtype)
    keys = dict.fromkeys(field.path[len(path)] for field in below)
    if list(keys) == list(range(len(keys))):
        return tuple(_nest(below, (*path, key)) for key in keys)
    return {key: _nest(below, (*path, key)) for key in keys}


class Ungrouped(dataset_ops.UnaryUnchangedStructureDataset):
    """The batches of an endless dataset of groups of them, prefetched to `device`.

    A loop in Python splits a whole group at once. TensorFlow's own iterator takes longer to hand
    over one batch than it takes to fetch and cut it.
    """

    def __init__(self, groups: tf.data.Dataset, device: str | None) -> None:
        batches = prefetched(groups.prefetch(1).unbatch(), device)
        super().__init__(batches, batches._variant_tensor)
        self._groups = prefetched(groups, device)

    def __iter__(self) -> Any:
        if not tf.executing_eagerly():
            return super().__iter__()
        with ops.colocate_with(self._variant_tensor):
            return _SplittingIterator(self, self._groups)


class _SplittingIterator(iterator_ops.OwnedIterator):
    """Inside a `tf.function` it is TensorFlow's own."""

    def __init__(self, dataset: tf.data.Dataset, groups: tf.data.Dataset) -> None:
        super().__init__(dataset)
        self._pack = _packer(dataset.element_spec, itertools.count())
        self._groups = iter(groups)
        self._left: list[Sequence[tf.Tensor]] = []
        self._lock = threading.Lock()

    def __next__(self) -> Any:
        if not tf.executing_eagerly():
            return super().__next__()
        with self._lock:
            if not self._left:
                tensors = tf.nest.flatten(next(self._groups))
                with tf.device(tensors[0].device):
                    self._left = list(zip(*map(tf.unstack, tensors), strict=True))
            return self._pack(self._left.pop())


def _packer(spec: Any, places: Iterator[int]) -> Callable[[Sequence[tf.Tensor]], Any]:
    """A function from flat tensors to a nest like `spec`."""
    if isinstance(spec, tf.TensorSpec):
        return operator.itemgetter(next(places))
    if type(spec) is dict:
        named = {key: _packer(spec[key], places) for key in sorted(spec)}
        return lambda tensors: {key: named[key](tensors) for key in spec}
    if isinstance(spec, tuple):
        parts, make = [_packer(part, places) for part in spec], getattr(spec, "_make", tuple)
        return lambda tensors: make([part(tensors) for part in parts])
    own = [next(places) for _ in tf.nest.flatten(spec)]
    return lambda tensors: tf.nest.pack_sequence_as(spec, [tensors[place] for place in own])
