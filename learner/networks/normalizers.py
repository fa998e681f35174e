"""Running statistics with which observations are normalized and rewards are scaled."""

import numpy as np
import tensorflow as tf

from .layers import Variables

CLIP = 10.0  # The most standard deviations that a normalized value can have, either way.
_EPSILON = 1e-8


class RunningMoments:
    """The mean and variance of all the values seen so far.

    They are kept in TensorFlow variables, so that they are saved and published like weights.

    Attributes:
        variables: The "count", "mean" and "variance", in float64.
    """

    def __init__(self, shape: tuple[int, ...]) -> None:
        self.variables = {
            "count": tf.Variable(0.0, dtype=tf.float64, trainable=False),
            "mean": tf.Variable(np.zeros(shape), trainable=False),
            "variance": tf.Variable(np.ones(shape), trainable=False),
        }

    def named_variables(self, prefix: str) -> Variables:
        """Returns the variables under their names in checkpoints, such as `PREFIX/mean`."""
        return {f"{prefix}/{name}": variable for name, variable in self.variables.items()}

    def update(self, batch: np.ndarray) -> None:
        """Merges in the moments of a batch, [values, *shape], which may be empty."""
        if not len(batch):
            return
        batch = batch.astype(np.float64)
        count = self.variables["count"].numpy() + len(batch)
        mean = self.variables["mean"].numpy()
        variance = self.variables["variance"].numpy()
        batch_share = len(batch) / count
        shift = batch.mean(axis=0) - mean
        from_earlier_values = (1 - batch_share) * (variance + batch_share * shift**2)
        self.variables["count"].assign(count)
        self.variables["mean"].assign(mean + batch_share * shift)
        self.variables["variance"].assign(from_earlier_values + batch_share * batch.var(axis=0))

    def normalize(self, values: tf.Tensor) -> tf.Tensor:
        """Returns float32 values in standard deviations from the mean, clipped to `CLIP`."""
        mean = tf.cast(self.variables["mean"], tf.float32)
        deviation = tf.sqrt(tf.cast(self.variables["variance"], tf.float32) + _EPSILON)
        return tf.clip_by_value((values - mean) / deviation, -CLIP, CLIP)


class RewardScaler:
    """Divides rewards by the standard deviation of the discounted return.

    The deviation of the rewards themselves would not do. It is zero for a constant reward, which
    would then stick at the clip.

    Attributes:
        moments: Those of the discounted return so far in its episode, taken at every step.
    """

    def __init__(self, gamma: float) -> None:
        self.moments = RunningMoments(())
        self._gamma = gamma
        self._return_by_source: dict[int, float] = {}

    def update(self, sources: np.ndarray, rewards: np.ndarray, is_step: np.ndarray) -> None:
        """Adds rows to the statistics. Each environment's rows must come in order.

        Args:
            sources: The id of each row's environment.
            rewards: Each row's reward.
            is_step: False for a row that starts an episode, and so has no reward.
        """
        returns = []
        rows = zip(sources.tolist(), rewards.tolist(), is_step.tolist(), strict=True)
        for source, reward, row_is_step in rows:
            discounted_return = 0.0
            if row_is_step:
                discounted_return = self._gamma * self._return_by_source.get(source, 0.0) + reward
                returns.append(discounted_return)
            self._return_by_source[source] = discounted_return
        self.moments.update(np.array(returns))

    def scale(self, rewards: np.ndarray) -> np.ndarray:
        """Returns the scaled rewards as float32, clipped to `CLIP`."""
        variance = self.moments.variables["variance"].numpy()
        # Returns that have never varied, as before the first sparse reward, give no scale.
        deviation = np.sqrt(variance) if variance > _EPSILON**2 else 1.0
        return np.clip(rewards / deviation, -CLIP, CLIP).astype(np.float32)
