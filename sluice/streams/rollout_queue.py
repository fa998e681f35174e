"""Holds the batches of the current rollout, from `next_rollout` until a dataset reads them."""

import collections
from collections.abc import Iterable, Iterator

from sluice_client.interrupt_safe import Notifier
from sluice_client.reading.decoding import Columns
from sluice_client.waiting import Wait

_POLL_SECONDS = 0.25
# TensorFlow reads ahead, so a wait here usually lasts for as long as the actors collect.
_QUIET_SECONDS = 60.0


class RolloutQueue:
    """Hands the batches of one rollout from the training loop's thread to those of `tf.data`.

    TensorFlow reads ahead of `PPOLearner`, which cannot be turned off from inside a dataset. Were
    it to read from the table, it would take one policy's spare steps for the next one's training.

    Any thread may call any method. There is no lock, since each change is one atomic step.
    """

    def __init__(self) -> None:
        self._batches: collections.deque[Columns] = collections.deque()
        self._changed = Notifier()
        self._closed = False

    def replace(self, batches: Iterable[Columns]) -> None:
        """Puts in a new rollout's batches, and discards any that are left of the last."""
        self._batches = collections.deque(batches)
        self._changed.notify()

    def polls(self) -> Iterator[bool]:
        """Yields whether there is a batch to `pop`, until `close`. Each poll waits for a moment.

        Between two polls TensorFlow can end its thread, which it must to delete an iterator.
        """
        wait = None
        while not self._closed:
            self._changed.wait_for(lambda: bool(self._batches) or self._closed, _POLL_SECONDS)
            has_batch = bool(self._batches)
            if has_batch:
                wait = None
            else:
                wait = wait or Wait("a call of next_rollout()", quiet_seconds=_QUIET_SECONDS)
                wait.check()
            yield has_batch

    def pop(self) -> Columns | None:
        """Returns the next batch, or None if there is none."""
        try:
            return self._batches.popleft()
        except IndexError:
            return None

    def close(self) -> None:
        """Ends the polls."""
        self._closed = True
        self._changed.notify()
