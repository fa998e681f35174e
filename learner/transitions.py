"""Off-policy sampling: shuffled n-step transitions, a round of batches at a time."""

import threading
from collections.abc import Iterator
from typing import Any, Self

import numpy as np
import tensorflow as tf

from sluice_core.blocks import INDEX, KIND, TRAINING_TABLE, BlockFormat
from sluice_core.config import SacConfig
from sluice_core.connection import Connection
from sluice_core.errors import Unavailable
from sluice_core.layout import Kind

from . import datasets, targets
from .features import Features
from .windows import Columns, WindowPool

_ROUND_BYTES = 64 << 20


class TransitionCut:
    def __init__(self, blocks: BlockFormat, features: Features, n_step: int, gamma: float) -> None:
        self._blocks, self._features, self._n_step, self._gamma = blocks, features, n_step, gamma

    def starts(self, rows: Columns) -> np.ndarray:
        starts = self._blocks.window_starts(rows[INDEX], self._n_step + 1)
        return starts[rows[KIND][starts + 1] == Kind.STEP.value]

    def gather(self, rows: Columns, starts: np.ndarray) -> Columns:
        after = starts[:, None] + np.arange(1, self._n_step + 1)
        reward, discount, steps = targets.n_step_returns(
            rewards=rows["reward"][after],
            terminated=rows["terminated"][after],
            is_step=rows[KIND][after] == Kind.STEP.value,
            gamma=self._gamma,
        )
        batch = {"action": rows["action"][starts + 1], "reward": reward, "discount": discount}
        for prefix, at in (("before", starts), ("after", starts + steps)):
            batch |= {f"{prefix}/{i}": a for i, a in enumerate(self._features.select(rows, at))}
        return batch


class TransitionStream:
    """Each element is [updates, batch_size, ...], prefetched to the device.

    While there is nothing to sample, elements have no updates in them. So the learner is never
    stuck in here while the actors wait for it to grant them steps.
    """

    def __init__(
        self,
        address: str,
        blocks: BlockFormat,
        features: Features,
        config: SacConfig,
        rng: np.random.Generator,
    ) -> None:
        self.blocks = blocks
        batch_bytes = 2 * config.batch_size * blocks.layout.row_bytes
        self.updates = datasets.group_size(batch_bytes, config.updates_per_publish, _ROUND_BYTES)
        self._batch_size = config.batch_size
        self._connection = Connection(address)
        self._closed = threading.Event()
        cut = TransitionCut(blocks, features, config.n_step, config.gamma)
        self._pool = WindowPool(
            self._connection, TRAINING_TABLE, blocks, cut, read_once=False, rng=rng
        )
        zeros = {f.name: np.zeros((config.n_step + 1, *f.shape), f.dtype) for f in blocks.fields}
        self._nothing = cut.gather(zeros, np.zeros(0, np.int64))
        self._iterator: Any = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._closed.set()
        self._connection.close()

    def next_round(self) -> dict[str, tf.Tensor] | None:
        if self._iterator is None:  # Not before, or the first rounds would come from a few steps.
            signature = {
                name: tf.TensorSpec((None, self._batch_size, *array.shape[1:]), array.dtype)
                for name, array in self._nothing.items()
            }
            self._iterator = iter(
                datasets.prefetched(datasets.from_batches(self._rounds, signature))
            )
        batches = next(self._iterator)
        return batches if len(batches["reward"]) else None

    def _rounds(self) -> Iterator[Columns]:
        while not self._closed.is_set():
            try:
                batch = self._pool.take(self.updates * self._batch_size)
            except Unavailable:
                batch = None
            updates = 0 if batch is None else self.updates
            yield {
                name: array.reshape(updates, self._batch_size, *array.shape[1:])
                for name, array in (batch or self._nothing).items()
            }
