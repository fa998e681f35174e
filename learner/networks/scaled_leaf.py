"""Brings the numbers of one array of an observation to the range in which networks learn well."""

import logging
import math

import numpy as np
import tensorflow as tf
from gymnasium import spaces

from sluice_core.spaces import images
from sluice_core.spaces.leaves import Leaf

from . import rescaling
from .layers import Variables
from .normalizers import RunningMoments

_log = logging.getLogger("sluice")

# Rescaled values that vary by less than this look to a network nearly like a constant.
_LEAST_RESCALED_RANGE = 0.01


class ScaledLeaf:
    """Turns a `Box` leaf, which is one array of an observation, into floats of about unit size.

    Between its bounds, an image goes onto [0, 1] and anything else onto [-1, 1]. An entry without
    bounds stays as it is, unless it is normalized.

    Args:
        leaf: The array's space and field.
        normalize: Whether to standardize the values by their running statistics.
        use_bounds: If false, the bounds are ignored until a checkpoint that used them is loaded.
        owner: Tells apart the variables of two networks that see the same leaf.

    Attributes:
        variables: All that it keeps, by their names in checkpoints. No gradient changes them.
    """

    def __init__(self, leaf: Leaf, *, normalize: bool, use_bounds: bool, owner: str) -> None:
        self._leaf = leaf
        self._divisor = _divisor_of(leaf)
        low = leaf.space.low.astype(np.float64) / self._divisor
        high = leaf.space.high.astype(np.float64) / self._divisor
        self._moments = RunningMoments((math.prod(leaf.field.shape),)) if normalize else None
        if self._moments is None:
            new_low = 0 if images.is_image(leaf.space) else -1
            self._rescaling = rescaling.between(low, high, new_low=new_low)
        else:
            # The statistics take care of wide ranges, even if their bounds are far too loose. A
            # very narrow range would be lost in the small number that they add to the variance.
            is_narrow = high / 2 - low / 2 < 1
            self._rescaling = rescaling.between(low, high, where=is_narrow)
            if use_bounds:
                _start_from_bounds(self._moments, low, high, where=~is_narrow)

        self.variables: Variables = self._rescaling.named_variables(f"{owner}/{leaf.field.name}")
        if not use_bounds:
            self._rescaling.switch_off()
        if self._moments is not None:
            self.variables |= self._moments.named_variables(f"normalizer/{leaf.field.name}")

    @property
    def ignores_axis_order(self) -> bool:
        """Whether it treats all entries alike, so that their axes may come in any order."""
        return self._rescaling.is_identity and self._moments is None

    def __call__(self, values: tf.Tensor) -> tf.Tensor:
        """Returns a batch of the leaf's values as float32, in the same shape."""
        floats = self._rescaled(values)
        if self._moments is None:
            return floats
        # The frames of a stack share their statistics.
        frames = tf.reshape(floats, (-1, math.prod(self._leaf.field.shape)))
        return tf.reshape(self._moments.normalize(frames), (-1, *values.shape[1:]))

    def update_statistics(self, column: np.ndarray, indices: np.ndarray) -> None:
        """Adds the frames at `indices` of a column of replay to the statistics, if it keeps any."""
        if self._moments is None:
            return
        frames = column[indices]
        if not self._rescaling.is_identity:
            frames = self._rescaled(frames).numpy()
        self._moments.update(frames.reshape(len(indices), math.prod(self._leaf.field.shape)))

    def warn_of_loose_bounds(self, values: tf.Tensor) -> None:
        """Warns if rescaling squeezes the variation out of some entries of these typical values."""
        if self._rescaling.is_identity or self._moments is not None:
            return
        frames = tf.reshape(values, (-1, *self._leaf.field.shape))
        own_range = np.ptp(np.asarray(frames, np.float64), axis=0)
        rescaled_range = np.ptp(self._rescaled(frames).numpy(), axis=0)
        is_squeezed = (rescaled_range < _LEAST_RESCALED_RANGE) & (rescaled_range < own_range / 2)
        if is_squeezed.any():
            _log.warning(
                "%s fills less than 1%% of its bounds, by which it is scaled, so the "
                "networks can hardly see it change. Give its space tighter bounds, or none, or "
                "start afresh with agent.scale_observations=false.",
                self._leaf.field.name,
            )

    def _rescaled(self, values: tf.Tensor) -> tf.Tensor:
        floats = tf.cast(values, tf.float32)
        if self._divisor != 1:
            floats /= self._divisor
        return self._rescaling.apply(floats)


def is_box(leaf: Leaf) -> bool:
    """Whether the leaf holds quantities, and not categories or flags."""
    return isinstance(leaf.space, spaces.Box)


def _divisor_of(leaf: Leaf) -> float:
    """The number by which bytes and unsigned pixels are always divided, and 1 for other leaves."""
    is_unsigned_image = leaf.field.dtype.startswith("uint") and images.is_image(leaf.space)
    if leaf.field.dtype == "uint8" or is_unsigned_image:
        return float(leaf.space.high.max(initial=1))
    return 1.0


def _start_from_bounds(
    moments: RunningMoments, low: np.ndarray, high: np.ndarray, where: np.ndarray
) -> None:
    """Has the statistics map these bounds onto [-1, 1], until their first update replaces them."""
    is_wide = rescaling.are_bounded(low, high) & where
    low = np.where(is_wide, low, -1).ravel()
    high = np.where(is_wide, high, 1).ravel()
    moments.variables["mean"].assign((high + low) / 2)
    moments.variables["variance"].assign(((high - low) / 2) ** 2)
