"""The two ways in which weights change: gradient descent, and a target network's soft update."""

import tensorflow as tf

from ..private_apis import LegacyAdam
from .layers import Variables

_ADAM_SLOTS = ("m", "v")  # Keras' names for the first and second moments.


class Optimizer:
    """Adam for a fixed set of variables, which makes the same step on one device as on several.

    Attributes:
        state: Adam's own variables, by their names in checkpoints. They are made at once, so that a
            checkpoint can fill them before the first update.
    """

    def __init__(
        self,
        name: str,
        trained: Variables,
        learning_rate: float | tf.Variable,
        *,
        epsilon: float = 1e-8,
        max_gradient_norm: float | None = None,
    ) -> None:
        """`name` begins the names in `state`. A `learning_rate` variable can be changed later."""
        self._trained = list(trained.values())
        self._max_gradient_norm = max_gradient_norm
        # The legacy optimizer's update is one fused op.
        self._adam = LegacyAdam(learning_rate, epsilon=epsilon)
        self._adam.create_state(self._trained)
        self.state: Variables = {f"{name}/iterations": self._adam.iterations}
        for key, variable in trained.items():
            for slot in _ADAM_SLOTS:
                self.state[f"{name}/{slot}/{key}"] = self._adam.get_slot(variable, slot)

    def minimize(self, tape: tf.GradientTape, loss: tf.Tensor) -> None:
        """Takes one step down the gradient of a loss that `tape` has recorded.

        The devices' gradients are summed, so `loss` must be this device's share of the whole
        batch's loss, as `tf.nn.compute_average_loss` and TF-Agents' losses give it.
        """
        # A user's encoder may have weights that it does not use, or that it looks up by index.
        sparse_gradients = tape.gradient(loss, self._trained, unconnected_gradients="zero")
        gradients = list(map(tf.convert_to_tensor, sparse_gradients))
        replica = tf.distribute.get_replica_context()
        if replica.num_replicas_in_sync > 1:
            gradients = replica.all_reduce("sum", gradients)  # Before clipping, as on one device.
        if self._max_gradient_norm is not None:
            gradients, _ = tf.clip_by_global_norm(gradients, self._max_gradient_norm)
        pairs = zip(gradients, self._trained, strict=True)
        self._adam.apply_gradients(pairs, experimental_aggregate_gradients=False)


def soft_update(targets: Variables, sources: Variables, tau: float) -> None:
    """Moves each target the fraction `tau` of the way to its source. They are paired by order."""
    for target, source in zip(targets.values(), sources.values(), strict=True):
        if tau == 1:
            target.assign(source)
        else:
            target.assign_add(tau * (source - target))
