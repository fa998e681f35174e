"""Splits a `tf.data` dataset of groups of batches into single batches, faster than `unbatch`.

TensorFlow's own iterator takes longer to hand a batch to Python than Sluice takes to make it.
"""

import collections
import itertools
import math
import operator
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import tensorflow as tf

from sluice_client.waiting import Wait, in_thread
from sluice_core.tf_data import prefetched

from .direct_iteration import DirectlyIteratedDataset

_FlatBatch = Sequence[tf.Tensor]  # A batch's tensors, in the order of `tf.nest.flatten`.


def ungrouped(
    groups: tf.data.Dataset, device: str | None, fresh_seconds: float = math.inf
) -> tf.data.Dataset:
    """Returns the batches of an endless dataset of groups of batches, prefetched to `device`.

    A loop in Python gets an iterator that splits a whole group at once, and drops the groups that
    it holds after `fresh_seconds`. To everything else, such as `map` or a `tf.function`, this is
    `groups.unbatch()`.
    """
    batches = prefetched(groups.prefetch(1).unbatch(), device)
    groups_on_device = prefetched(groups, device)
    return DirectlyIteratedDataset(
        batches, lambda: _GroupSplitter(groups_on_device, fresh_seconds).take
    )


class _GroupSplitter:
    """Hands out the batches of one group after another, and drops those that have gone stale.

    Threads may share it without a lock. Each batch is popped from a deque, which is atomic, and a
    thread that finds none there fetches a group for all of them from TensorFlow's iterator. Any
    thread may replace that iterator, but only with one that it has finished its first read of.
    """

    def __init__(self, groups: tf.data.Dataset, fresh_seconds: float) -> None:
        self._fresh_seconds = fresh_seconds
        self._pack = _packer(groups.element_spec, itertools.count())
        self._groups = groups
        self._iterator = iter(groups)
        self._ready: collections.deque[_FlatBatch] = collections.deque()
        self._read_at = math.inf  # When it last got a group, and TensorFlow began on the next.

    def take(self) -> Any:
        """Returns the next batch, or None at the end. It blocks if it must read a group first."""
        if time.monotonic() > self._read_at + self._fresh_seconds:
            self._ready.clear()
            self._read_group()  # The one that was prefetched is about as old.
        try:
            batch = self._ready.pop()
        except IndexError:
            batch = None
        if batch is None:
            group = self._read_group()
            if group is None:
                return None
            *others, batch = _split(group)
            self._ready.extend(others)
        return self._pack(batch)

    def _read_group(self) -> Any:
        """Returns None only if a new iterator ends at once, as an old one ends after any error."""
        group = _next_or_none(self._iterator)
        if group is None:
            iterator = iter(self._groups)
            group = _next_or_none(iterator)
            self._iterator = iterator
        self._read_at = time.monotonic()
        return group


def _next_or_none(iterator: Iterator[Any]) -> Any:
    """Waits for an element in another thread, as Ctrl-C cannot end a wait inside TensorFlow."""
    wait = Wait("TensorFlow's next group", quiet_seconds=math.inf)  # The reader logs its own waits.
    return in_thread(lambda: next(iterator, None), wait)


def _split(group: Any) -> list[_FlatBatch]:
    tensors = tf.nest.flatten(group)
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
