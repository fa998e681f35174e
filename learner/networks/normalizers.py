"""Running statistics of observations and rewards."""

import numpy as np
import tensorflow as tf

CLIP = 10.0
_EPSILON = 1e-8


class RunningMoments:
    """Kept in variables, so that they are saved and published like weights."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        self.variables = {
            "count": tf.Variable(0.0, dtype=tf.float64, trainable=False),
            "mean": tf.Variable(np.zeros(shape), trainable=False),
            "variance": tf.Variable(np.ones(shape), trainable=False),
        }

    def update(self, batch: np.ndarray) -> None:
        if not len(batch):
            return
        count, mean, variance = (variable.numpy() for variable in self.variables.values())
        batch = batch.astype(np.float64)
        share, shift = len(batch) / (count + len(batch)), batch.mean(axis=0) - mean
        variance = (1 - share) * (variance + share * shift**2) + share * batch.var(axis=0)
        updated = (count + len(batch), mean + share * shift, variance)
        for variable, value in zip(self.variables.values(), updated, strict=True):
            variable.assign(value)

    def normalize(self, values: tf.Tensor) -> tf.Tensor:
        mean = tf.cast(self.variables["mean"], tf.float32)
        deviation = tf.sqrt(tf.cast(self.variables["variance"], tf.float32) + _EPSILON)
        return tf.clip_by_value((values - mean) / deviation, -CLIP, CLIP)


class RewardScaler:
    """Divides rewards by the deviation of the discounted return.

    That of the rewards themselves is zero for a constant reward, which would stick at the clip.
    """

    def __init__(self, gamma: float) -> None:
        self.moments = RunningMoments(())
        self._gamma = gamma
        self._returns: dict[int, float] = {}

    def update(self, sources: np.ndarray, rewards: np.ndarray, is_step: np.ndarray) -> None:
        """Takes rows in order within each source. A row that is not a step starts an episode."""
        returns = []
        for source, reward, step in zip(
            *(a.tolist() for a in (sources, rewards, is_step)), strict=True
        ):
            if step:
                returns.append(self._gamma * self._returns.get(source, 0.0) + reward)
            self._returns[source] = returns[-1] if step else 0.0
        self.moments.update(np.array(returns))

    def scale(self, rewards: np.ndarray) -> np.ndarray:
        variance = self.moments.variables["variance"].numpy()
        # Returns that have never varied, as before the first sparse reward, give no scale.
        deviation = np.sqrt(variance) if variance > _EPSILON**2 else 1.0
        return np.clip(rewards / deviation, -CLIP, CLIP).astype(np.float32)
