"""Lets a loop in Python get a dataset's elements from Sluice, and not from TensorFlow's iterator.

That iterator is slow to hand an element to Python, ends for good after an error, and holds Ctrl-C
back until an element comes, which it then drops. The classes here build on TensorFlow's private
ones, so that they still pass for a dataset and its iterator.
"""

from collections.abc import Callable
from typing import Any, TypeAlias

import tensorflow as tf
from tensorflow.python.data.ops import dataset_ops, iterator_ops
from tensorflow.python.framework import ops

from sluice_client.errors import SluiceError

TakeElement: TypeAlias = Callable[[], Any]  # Returns the next nest of tensors, or None at the end.


class DirectlyIteratedDataset(dataset_ops.UnaryUnchangedStructureDataset):
    """A dataset that has two ways to the same elements.

    Args:
        dataset: Gives the elements to whatever TensorFlow runs, such as `map` or a `tf.function`.
        start_taking: Is called for each iterator that is made in Python, and returns the function
            from which that iterator takes its elements.
    """

    def __init__(self, dataset: tf.data.Dataset, start_taking: Callable[[], TakeElement]) -> None:
        super().__init__(dataset, dataset._variant_tensor)  # noqa: SLF001, RUF100
        self._start_taking = start_taking

    def __iter__(self) -> Any:
        if not tf.executing_eagerly():
            return super().__iter__()
        with ops.colocate_with(self._variant_tensor):
            return _DirectIterator(self, self._start_taking())


class _DirectIterator(iterator_ops.OwnedIterator):
    """Takes each element from a function. Inside a `tf.function` it is TensorFlow's own."""

    def __init__(self, dataset: tf.data.Dataset, take_element: TakeElement) -> None:
        super().__init__(dataset)
        self._take_element = take_element
        self._has_ended = False

    def __next__(self) -> Any:
        if not tf.executing_eagerly():
            return super().__next__()
        if self._has_ended:
            raise StopIteration
        try:
            element = self._take_element()
        except SluiceError as error:
            # Callers get the same error as when TensorFlow runs the dataset.
            raise tf.errors.UnknownError(None, None, f"{type(error).__name__}: {error}") from error
        if element is None:
            self._has_ended = True
            raise StopIteration
        return element
