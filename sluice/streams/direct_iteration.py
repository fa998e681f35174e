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

    def get_next_as_optional(self) -> tf.experimental.Optional:
        """Returns the next element as an optional, which is empty at the end."""
        if not tf.executing_eagerly():
            return super().get_next_as_optional()
        try:
            return tf.experimental.Optional.from_value(self._next_internal())
        except tf.errors.OutOfRangeError:
            return tf.experimental.Optional.empty(self.element_spec)

    def _next_internal(self) -> Any:
        """Serves both `next` and `get_next`.

        It makes no call once it has an element, since an interrupt there would drop that.
        """
        if not tf.executing_eagerly():
            return super()._next_internal()
        try:
            element = None if self._has_ended else self._take_element()
        except SluiceError as error:
            # Callers get the same error as when TensorFlow runs the dataset.
            raise tf.errors.UnknownError(None, None, f"{type(error).__name__}: {error}") from error
        if element is None:
            self._has_ended = True
            raise tf.errors.OutOfRangeError(None, None, "End of sequence")
        return element
