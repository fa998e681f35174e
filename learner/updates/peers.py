"""Broadcasts named arrays from the first learner of `TF_CONFIG`, the chief, to the others.

The others have neither a replay server nor a run folder, so the arrays travel over TensorFlow's
collective operations, which already connect the learners.
"""

import contextlib
import io
import math
from collections.abc import Iterator

import numpy as np
import tensorflow as tf

from sluice_client.errors import SluiceError

_GROUP_KEY = 1 << 20  # Clear of the keys that tf.distribute counts up from 1.
_WORD_BYTES = 8  # The bytes travel as a tensor of int64.
_QUOTED_CHARACTERS = 300

_LOST_PEER_ERRORS = (
    tf.errors.UnavailableError,
    tf.errors.AbortedError,
    tf.errors.CancelledError,
    tf.errors.DeadlineExceededError,
)


class PeerLost(SluiceError):
    """Another learner has gone, so no further update can be made."""

    exit_code = 1  # Starting again cures it.


class Peers:
    """One learner's end of the broadcast.

    Each `send` on the chief must be matched by one `receive` on every other learner, in the same
    order. Only one thread may use it at a time.

    Attributes:
        index: This learner's place among the learners. The chief's is 0.
    """

    def __init__(self, count: int, index: int) -> None:
        self.index = index
        self._count = count
        # A collective's instance key is tied to one shape, so each length gets a key of its own.
        self._instance_keys: dict[int, int] = {}

    def send(self, arrays: dict[str, np.ndarray]) -> None:
        """Broadcasts the arrays. It blocks, with no deadline, until the others receive them."""
        file = io.BytesIO()
        np.savez(file, **arrays)
        size = file.tell()
        padding = bytes(-size % _WORD_BYTES)
        file.write(padding)
        # A receiver must know a tensor's shape in advance, so the size goes first.
        self._send_words(np.array([size]))
        self._send_words(np.frombuffer(file.getbuffer(), np.int64))

    def receive(self) -> dict[str, np.ndarray]:
        """Returns the chief's next arrays. It blocks, with no deadline, until they come."""
        size = int(self._receive_words(1)[0])
        words = self._receive_words(math.ceil(size / _WORD_BYTES))
        file = io.BytesIO(words.tobytes()[:size])
        with np.load(file, allow_pickle=False) as arrays:
            return dict(arrays)

    def _send_words(self, words: np.ndarray) -> None:
        with tf.device("/CPU:0"):
            tf.raw_ops.CollectiveBcastSendV2(input=words, **self._collective_keys(len(words)))

    def _receive_words(self, length: int) -> np.ndarray:
        with tf.device("/CPU:0"):
            keys = self._collective_keys(length)
            return tf.raw_ops.CollectiveBcastRecvV2(shape=[length], T=tf.int64, **keys).numpy()

    def _collective_keys(self, length: int) -> dict[str, int]:
        unused_key = _GROUP_KEY + len(self._instance_keys)
        instance_key = self._instance_keys.setdefault(length, unused_key)
        return {"group_size": self._count, "group_key": _GROUP_KEY, "instance_key": instance_key}


@contextlib.contextmanager
def explain_lost_peer(peers: Peers | None) -> Iterator[None]:
    """Raises `PeerLost`, which says what to do, in place of the error of a broken connection.

    Other errors pass through, such as the `InternalError` of a GPU that has failed. With no `peers`
    there is no connection to blame, so all do.
    """
    try:
        yield
    except tf.errors.OpError as error:
        if peers is None or not _is_from_lost_peer(error):
            raise
        raise PeerLost(
            "Another learner of TF_CONFIG has gone. Start them all again, and the run resumes. "
            f"TensorFlow said: {_line_about_collectives(error.message)[:_QUOTED_CHARACTERS]}"
        ) from None


def _is_from_lost_peer(error: tf.errors.OpError) -> bool:
    if isinstance(error, tf.errors.FailedPreconditionError):
        # A learner that has restarted has devices of another "incarnation". The same class also
        # reports faults of this host, such as a cuDNN that cannot start.
        return "incarnation" in error.message
    return isinstance(error, _LOST_PEER_ERRORS)


def _line_about_collectives(message: str) -> str:
    """The first such line of TensorFlow's long message, or else all of the message."""
    for line in message.splitlines():
        if "collective" in line or "Collective" in line:
            return line
    return message
