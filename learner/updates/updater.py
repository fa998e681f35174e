"""Runs a round of gradient updates in one call to TensorFlow, splitting each over the devices.

A round is the updates that are made between two publications of the policy. Entering TensorFlow
from Python costs more than a small network's update does, so the loop over them is in the graph.

When several learner processes train together, the first, the chief, sends the others its data.
"""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from sluice_core.config.schema import Config

from ..networks import layers
from ..networks.layers import Variables
from . import chief
from .devices import Devices

Batch = dict[str, tf.Tensor]
Update = Callable[[Batch], tuple[tf.Tensor, tf.Tensor]]

# The batch size times the number of weights, from which XLA no longer pays on a CPU.
_XLA_MAX_MULTIPLICATIONS = 8e6
_CONVOLUTION_KERNEL_RANK = 4


class RoundResult(NamedTuple):
    """What a round of updates gives back.

    Attributes:
        metrics: The mean of each loss over the updates, by name.
        errors: Each example's error, [updates, batch_size], from which priorities are made. It is
            empty unless replay is prioritized.
    """

    metrics: dict[str, float]
    errors: np.ndarray


def nth_batch(data: Batch, index: tf.Tensor) -> Batch:
    """Returns one update's batch out of columns that are [updates, batch_size, ...]."""
    return {name: column[index] for name, column in data.items()}


class Updater:
    """Turns an algorithm's function for one update into a callable that makes a round of them.

    It also decides whether XLA compiles the round, applies `learner.mixed_precision`, and sends the
    round's data to any other learners.

    Attributes:
        function: The `tf.function` that makes a round.
    """

    def __init__(
        self,
        config: Config,
        devices: Devices,
        update: Update,
        *,
        loss_names: tuple[str, ...],
        trained: Variables,
        select_batch: Callable[[Batch, tf.Tensor], Batch] = nth_batch,
        after_update: Callable[[], None] = lambda: None,
        set_by_chief: Variables | None = None,
    ) -> None:
        """Prepares the round's function, which is traced at the first call.

        Args:
            config: The run's config, which must have an `agent` section.
            devices: Where to train.
            update: Takes one device's part of a batch and applies the gradients. It returns that
                part's share of each loss, [losses], and an error for each of its examples.
            loss_names: The name in the metrics of each loss that `update` returns.
            trained: The weights that `update` changes. Their size decides whether to use XLA.
            select_batch: Picks the batch of the update with a given index out of the round's data.
            after_update: Runs once after each update, and not once for each device.
            set_by_chief: Variables that updates read, and that the chief changes between rounds.
        """
        assert config.agent is not None
        self._devices = devices
        self._update = update
        self._loss_names = loss_names
        self._select_batch = select_batch
        self._after_update = after_update
        self._set_by_chief = set_by_chief or {}
        self._batch_size = config.agent.batch_size
        self._keeps_errors = config.replay.prioritized
        self._mixed_precision = config.learner.mixed_precision
        use_xla = config.learner.compile
        if use_xla is None:
            use_xla = _is_xla_faster(self._batch_size, trained)
        # XLA cannot hold the exchange of gradients between devices.
        use_xla = use_xla and devices.count == 1
        self.function = tf.function(self._round, jit_compile=use_xla, autograph=False)

    def __call__(self, data: Mapping[str, Any], updates: int) -> RoundResult:
        """Makes `updates` updates on `data`. It blocks until every learner has made its part."""
        peers = self._devices.peers
        if peers is not None and self._devices.is_chief:
            chief.send_round(peers, data, updates, self._set_by_chief)
        # TF-Agents' losses write summaries, which XLA cannot compile.
        with tf.summary.record_if(False), self._devices.strategy.scope():
            # The count is a float because XLA would compile anew for each value of an integer.
            losses, errors = self.function(dict(data), tf.constant(updates, tf.float32))
        metrics = dict(zip(self._loss_names, losses.numpy().tolist(), strict=True))
        return RoundResult(metrics, errors.numpy()[:updates])

    def _round(self, data: Batch, updates: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """The graph of a round. It returns the mean losses and the errors."""

        def has_more(done: tf.Tensor, loss_sums: tf.Tensor, errors: tf.Tensor) -> tf.Tensor:
            return done < updates

        def update_once(done: tf.Tensor, loss_sums: tf.Tensor, errors: tf.Tensor) -> tuple:
            index = tf.cast(done, tf.int32)
            batch = self._select_batch(data, index)
            losses, batch_errors = self._update_on_all_devices(batch)
            self._after_update()
            if self._keeps_errors:
                errors = tf.tensor_scatter_nd_update(errors, [[index]], batch_errors[None])
            return done + 1, loss_sums + tf.ensure_shape(losses, loss_sums.shape), errors

        errors_shape = (0, 0)
        if self._keeps_errors:
            any_column = next(iter(data.values()))  # Each is [updates, batch_size, ...].
            errors_shape = (any_column.shape[0], self._batch_size)
        initial = (tf.zeros(()), tf.zeros(len(self._loss_names)), tf.zeros(errors_shape))
        _, loss_sums, errors = tf.while_loop(has_more, update_once, initial)
        return loss_sums / updates, errors

    def _update_on_all_devices(self, batch: Batch) -> tuple[tf.Tensor, tf.Tensor]:
        """Gives each device an equal part of the batch, and joins their losses and errors."""
        if self._devices.count == 1:
            return self._update_on_one_device(batch)
        strategy = self._devices.strategy
        split = {name: _split(column, self._devices.count) for name, column in batch.items()}

        def part_of(replica: tf.distribute.experimental.ValueContext) -> Batch:
            return {name: parts[replica.replica_id_in_sync_group] for name, parts in split.items()}

        distributed_batch = strategy.experimental_distribute_values_from_function(part_of)
        losses, errors = strategy.run(self._update_on_one_device, (distributed_batch,))
        errors = strategy.gather(errors, axis=0) if self._keeps_errors else tf.zeros(0)
        return strategy.reduce("sum", losses, axis=None), errors

    def _update_on_one_device(self, batch: Batch) -> tuple[tf.Tensor, tf.Tensor]:
        with layers.precision(mixed=self._mixed_precision):
            return self._update(batch)


def _split(column: tf.Tensor, count: int) -> list[tf.Tensor]:
    """Slices a column into equal parts. On a GPU, `tf.split` has a kernel only for floats."""
    size = column.shape[0] // count
    return [column[index * size : (index + 1) * size] for index in range(count)]


def _is_xla_faster(batch_size: int, trained: Variables) -> bool:
    """Returns whether an update of this size runs faster when XLA compiles it.

    XLA removes the cost of each op, but on a CPU its products and convolutions are slower.
    """
    if tf.config.list_logical_devices("GPU"):
        return True
    shapes = [variable.shape for variable in trained.values()]
    multiplications = batch_size * sum(shape.num_elements() for shape in shapes)
    has_convolutions = any(len(shape) >= _CONVOLUTION_KERNEL_RANK for shape in shapes)
    return multiplications < _XLA_MAX_MULTIPLICATIONS and not has_convolutions
