"""Presents the NumPy batches of a `SequenceReader` as `tf.data` datasets of nested tensors."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import tensorflow as tf
import tree

from sluice_client.reading.decoding import Columns
from sluice_client.reading.random_windows import FRESH_SECONDS
from sluice_client.reading.sample_pool import KEY
from sluice_client.reading.sequence_reader import WEIGHT, SequenceReader
from sluice_client.wire.layout import path_name
from sluice_core.tf_data import from_batches, group_size

from .direct_iteration import DirectlyIteratedDataset, TakeElement
from .rollout_queue import RolloutQueue
from .ungrouping import ungrouped

_MOST_BATCHES_IN_GROUP = 32  # Two groups lie between the reader and the learner, and go stale.


class _Leaf(NamedTuple):
    """One tensor of a dataset's element."""

    name: str  # The reader's name for its array.
    shape: tuple[int, ...]  # Its shape for one sequence.
    dtype: tf.DType


class _Element:
    """Says what one element of a dataset holds, and makes one from a reader's sequences.

    It is a nest like `step_spec`, each leaf [*outer_shape, length, ...]. With `(None,)` for
    `outer_shape`, the number of sequences may vary. If `prioritized`, that nest is the first of a
    pair, and the second has the sequences' keys and weights.

    Attributes:
        spec: The nest of the element's `TensorSpec`s.
    """

    def __init__(
        self,
        step_spec: Any,
        outer_shape: tuple[Any, ...],
        length: int,
        *,
        prioritized: bool = False,
    ) -> None:
        self._outer_shape = outer_shape
        self._structure = tree.traverse(_list_to_tuple, step_spec, top_down=False)
        self._leaves = [
            _Leaf(path_name(path), (length, *spec.shape), spec.dtype)
            for path, spec in tree.flatten_with_path(self._structure)
        ]
        if prioritized:
            self._structure = (self._structure, {"key": None, "weight": None})
            self._leaves += [_Leaf(KEY, (), tf.int64), _Leaf(WEIGHT, (), tf.float32)]
        specs = [tf.TensorSpec((*outer_shape, *leaf.shape), leaf.dtype) for leaf in self._leaves]
        self.spec = tree.unflatten_as(self._structure, specs)

    def of(self, sequences: Columns) -> Any:
        """Returns the element that holds these sequences."""
        tensors = []
        for leaf in self._leaves:
            array = sequences[leaf.name]
            if len(self._outer_shape) > 1:
                array = array.reshape(*self._outer_shape, *array.shape[1:])
            tensors.append(tf.convert_to_tensor(array, leaf.dtype))
        return tree.unflatten_as(self._structure, tensors)


def read_once_dataset(
    reader: SequenceReader, step_spec: Any, batch_size: int, length: int, *, until_empty: bool
) -> tf.data.Dataset:
    """Returns a dataset that takes each batch only when it is asked for, and so loses none."""
    element = _Element(step_spec, (None if until_empty else batch_size,), length)

    def convert(sequences: Columns) -> Any:
        # In the main thread, TensorFlow would turn Ctrl-C during this into a `SystemError`.
        return reader.run_off_main_thread(lambda: element.of(sequences))

    def take() -> Any:
        # No call may follow this one, since an interrupt there would drop the batch.
        return reader.take(batch_size, convert, until_empty=until_empty)

    return DirectlyIteratedDataset(_dataset(take, element.spec), start_taking=lambda: take)


def rollout_dataset(
    queue: RolloutQueue,
    step_spec: Any,
    batch_size: int,
    length: int,
    preprocess_fn: Callable[[Any], Any] | None,
) -> tf.data.Dataset:
    """Returns a dataset of the queue's batches, each in a pair with an empty sample info."""
    element = _Element(step_spec, (batch_size,), length)

    def take() -> Any:
        sequences = queue.pop()
        return None if sequences is None else element.of(sequences)

    polls = from_batches(queue.polls, tf.TensorSpec((), tf.bool))
    batches = _dataset(take, element.spec)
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
    outer_shape = (batches_in_group, batch_size)
    group = _Element(step_spec, outer_shape, length, prioritized=reader.prioritized)
    groups = _dataset(lambda: reader.take(batches_in_group * batch_size, group.of), group.spec)
    return ungrouped(groups, device, FRESH_SECONDS)


@tf.autograph.experimental.do_not_convert  # `PPOLearner` makes its datasets inside a graph.
def _dataset(take: TakeElement, spec: Any) -> tf.data.Dataset:
    """Returns a dataset of what `take` returns, until that is None."""

    def elements() -> Iterator[Any]:
        while (element := take()) is not None:
            yield element

    return from_batches(elements, spec)


def _list_to_tuple(node: Any) -> Any:
    """`tf.data` would take a list in a nest for a tensor."""
    return tuple(node) if isinstance(node, list) else node
