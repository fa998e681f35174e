"""Arrays from the chief learner to the others, which have neither a server nor a run folder."""

import io

import numpy as np
import tensorflow as tf

_GROUP = 1 << 20  # Clear of the keys that tf.distribute counts up from 1.


class Peers:
    """Every learner makes the same calls in the same order: the chief sends, the others receive."""

    def __init__(self, count: int, index: int) -> None:
        self.index = index
        self._count = count
        self._instances: dict[int, int] = {}  # A collective's key is tied to one shape.

    def send(self, arrays: dict[str, np.ndarray]) -> None:
        file = io.BytesIO()
        np.savez(file, **arrays)
        size = file.tell()
        file.write(bytes(-size % 8))
        for words in (np.array([size]), np.frombuffer(file.getbuffer(), np.int64)):
            with tf.device("/CPU:0"):
                tf.raw_ops.CollectiveBcastSendV2(input=words, **self._keys(len(words)))

    def receive(self) -> dict[str, np.ndarray]:
        size = int(self._receive(1)[0])
        data = self._receive(-(-size // 8)).tobytes()[:size]
        with np.load(io.BytesIO(data), allow_pickle=False) as arrays:
            return dict(arrays)

    def _receive(self, words: int) -> np.ndarray:
        with tf.device("/CPU:0"):
            keys = self._keys(words)
            return tf.raw_ops.CollectiveBcastRecvV2(shape=[words], T=tf.int64, **keys).numpy()

    def _keys(self, words: int) -> dict[str, int]:
        instance = self._instances.setdefault(words, _GROUP + len(self._instances))
        return {"group_size": self._count, "group_key": _GROUP, "instance_key": instance}
