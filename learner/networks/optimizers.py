"""Gradient descent, and the slow update of target networks."""

from collections.abc import Iterable
from typing import Any

import tensorflow as tf

from ..private_apis import LegacyAdam
from .layers import Variables


class Optimizer:
    """Adam for some variables, with its state made at once so that a checkpoint can fill it."""

    def __init__(
        self,
        name: str,
        trained: Variables,
        learning_rate: Any,
        epsilon: float,
        max_norm: float | None = None,
    ) -> None:
        self.trained, self._max_norm = list(trained.values()), max_norm
        # The legacy optimizer's update is one fused op.
        self.adam = LegacyAdam(learning_rate, epsilon=epsilon)
        self.adam.create_state(self.trained)
        self.state = {f"{name}/iterations": self.adam.iterations} | {
            f"{name}/{slot}/{key}": self.adam.get_slot(variable, slot)
            for key, variable in trained.items()
            for slot in ("m", "v")
        }

    def descend(self, tape: tf.GradientTape, loss: tf.Tensor) -> None:
        """`loss` is this replica's share of the whole batch's."""
        gradients = tape.gradient(loss, self.trained)
        if (replica := tf.distribute.get_replica_context()).num_replicas_in_sync > 1:
            gradients = replica.all_reduce("sum", gradients)  # Before clipping, as on one device.
        if self._max_norm is not None:
            gradients, _ = tf.clip_by_global_norm(gradients, self._max_norm)
        pairs = zip(gradients, self.trained, strict=True)
        self.adam.apply_gradients(pairs, experimental_aggregate_gradients=False)


def blend(targets: Iterable[tf.Variable], sources: Iterable[tf.Variable], share: float) -> None:
    for target, source in zip(targets, sources, strict=True):
        target.assign(source if share == 1 else target + share * (source - target))
