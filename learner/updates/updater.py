"""Many updates in one compiled call, each split over every device of every learner."""

import logging
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import tensorflow as tf

from sluice_core.config.schema import Config

from ..networks import layers
from ..networks.layers import Variables
from .devices import Devices

_log = logging.getLogger("sluice")

Batch = dict[str, tf.Tensor]
# From a replica's part of a batch to its share of each loss, and an error for each example.
Update = Callable[[Batch], tuple[tf.Tensor, tf.Tensor]]

_XLA_MOST_PRODUCTS = 8e6


def nth_batch(data: Batch, index: tf.Tensor) -> Batch:
    return {name: column[index] for name, column in data.items()}


class Updater:
    """Call it with a round's data and how many updates to make.

    Args:
        select: Picks an update's batch out of the data.
        after: Runs once after each update, outside the replicas.
        inputs: Variables that the chief changes between calls, and that updates read.
    """

    def __init__(
        self,
        config: Config,
        devices: Devices,
        update: Update,
        *,
        losses: tuple[str, ...],
        trained: Variables,
        select: Callable[[Batch, tf.Tensor], Batch] = nth_batch,
        after: Callable[[], None] = lambda: None,
        inputs: Variables | None = None,
    ) -> None:
        assert config.agent is not None
        self._config, self._devices, self._losses = config, devices, losses
        self._update, self._select, self._after = update, select, after
        self._batch_size = config.agent.batch_size
        self._inputs = inputs or {}
        compiled = config.learner.compile
        if compiled is None:
            compiled = _worth_compiling(self._batch_size, trained)
        # XLA cannot hold the exchange of gradients between devices.
        compiled = compiled and devices.count == 1
        self.function = tf.function(self._updates, jit_compile=compiled, autograph=False)

    def __call__(
        self, data: Mapping[str, Any], updates: int
    ) -> tuple[dict[str, float], np.ndarray]:
        """The mean of each loss and, with prioritized replay, the errors: [updates, batch_size]."""
        if self._devices.peers is not None and self._devices.is_chief:
            round_ = {f"data/{name}": np.asarray(column) for name, column in data.items()}
            self._devices.peers.send(
                round_ | variable_values(self._inputs) | {"updates": np.array(updates)}
            )
        # The agents write summaries, which XLA cannot compile.
        with tf.summary.record_if(False), self._devices.strategy.scope():
            losses, errors = self.function(dict(data), tf.constant(updates, tf.float32))
        return dict(zip(self._losses, losses.numpy().tolist(), strict=True)), errors.numpy()[
            :updates
        ]

    def _updates(self, data: Batch, count: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        keeps_errors = self._config.replay.prioritized
        shape = (data["reward"].shape[0], self._batch_size) if keeps_errors else (0, 0)

        def body(done: tf.Tensor, total: tf.Tensor, errors: tf.Tensor) -> tuple:
            index = tf.cast(done, tf.int32)
            losses, new_errors = self._on_every_device(self._select(data, index), keeps_errors)
            self._after()
            if keeps_errors:
                errors = tf.tensor_scatter_nd_update(errors, [[index]], new_errors[None])
            return done + 1, total + tf.ensure_shape(losses, total.shape), errors

        # Over an integer count, XLA would compile anew for each.
        start = (tf.zeros(()), tf.zeros(len(self._losses)), tf.zeros(shape))
        _, total, errors = tf.while_loop(lambda done, *_: done < count, body, start)
        return total / count, errors

    def _on_every_device(self, batch: Batch, keeps_errors: bool) -> tuple[tf.Tensor, tf.Tensor]:
        def update(part: Batch) -> tuple[tf.Tensor, tf.Tensor]:
            with layers.precision(mixed=self._config.learner.mixed_precision):
                return self._update(part)

        strategy, count = self._devices.strategy, self._devices.count
        if count == 1:
            return update(batch)
        split = {name: tf.split(column, count) for name, column in batch.items()}
        parts = strategy.experimental_distribute_values_from_function(
            lambda replica: {k: v[replica.replica_id_in_sync_group] for k, v in split.items()}
        )
        losses, errors = strategy.run(update, (parts,))
        errors = strategy.gather(errors, axis=0) if keeps_errors else tf.zeros(0)
        return strategy.reduce("sum", losses, axis=None), errors


def _worth_compiling(batch_size: int, trained: Variables) -> bool:
    """XLA removes the cost of each op, but on a CPU its products and convolutions are slower."""
    if tf.config.list_logical_devices("GPU"):
        return True
    products = batch_size * sum(variable.shape.num_elements() for variable in trained.values())
    return products < _XLA_MOST_PRODUCTS and all(len(v.shape) < 4 for v in trained.values())


def variable_values(variables: Variables) -> dict[str, np.ndarray]:
    return {f"variable/{name}": variable.numpy() for name, variable in variables.items()}
