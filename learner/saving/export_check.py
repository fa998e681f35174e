"""Checks on random observations that an exported policy acts as the trained one does.

A leaf is one of the arrays that an observation consists of.
"""

from collections.abc import Callable, Sequence

import numpy as np
from gymnasium.spaces import Box

from sluice_core.spaces.leaves import Leaf

# From a batch of each observation leaf, and then any recurrent state, to the outputs by name.
Act = Callable[[list[np.ndarray]], dict[str, np.ndarray]]

_BATCH_SIZES = (1, 31, 32, 32, 32)
_RELATIVE_TOLERANCE = 1e-4
# Rounding may tip a choice between two actions that are nearly as good as each other.
_MOST_DIFFERING_CHOICES = 2

_LARGEST_BOUND = 1e30
# Between bounds that are further apart than this, values are drawn near zero and not uniformly.
_WIDEST_UNIFORM_RANGE = 1e5
_STANDARD_DEVIATION_NEAR_ZERO = 3


def acts_alike(
    exported: Act, trained: Act, leaves: Sequence[Leaf], state_sizes: Sequence[int]
) -> bool:
    """Returns whether `exported` gives each output of `trained`, to within rounding.

    Args:
        exported: The policy as it was read back from its file.
        trained: The policy that it was made from.
        leaves: The arrays that an observation consists of.
        state_sizes: The size of the recurrent state, if the policy has one.
    """
    rng = np.random.default_rng(0)
    differing_choices = 0
    for count in _BATCH_SIZES:
        inputs = [random_observations(leaf, count, rng) for leaf in leaves]
        inputs += [rng.random((count, size), np.float32) for size in state_sizes]
        outputs = exported(inputs)
        for name, expected in trained(inputs).items():
            actual = outputs[name]
            if actual.shape != expected.shape or actual.dtype != expected.dtype:
                return False
            if expected.dtype.kind != "f":
                differs = (actual != expected).reshape(count, -1).any(axis=1)
                differing_choices += np.count_nonzero(differs)
            elif not _are_close(actual, expected):
                return False
    return differing_choices <= _MOST_DIFFERING_CHOICES


def random_observations(leaf: Leaf, count: int, rng: np.random.Generator) -> np.ndarray:
    """Returns a batch of `count` values of one observation leaf, with any frames stacked."""
    space = leaf.space
    shape = (count, *leaf.stacked.shape)
    if not isinstance(space, Box):
        space.seed(int(rng.integers(2**31)))
        frames = [space.sample() for _ in range(count * leaf.frames)]
        return np.array(frames, leaf.field.dtype).reshape(shape)
    # Box.sample fails where a space writes infinity as its dtype's largest number.
    low = space.low.astype(np.float64).clip(-_LARGEST_BOUND, _LARGEST_BOUND)
    high = space.high.astype(np.float64).clip(-_LARGEST_BOUND, _LARGEST_BOUND)
    values = low + (high - low) * rng.random(shape, np.float32)
    is_wide = high - low > _WIDEST_UNIFORM_RANGE
    if is_wide.any():
        near_zero = _STANDARD_DEVIATION_NEAR_ZERO * rng.standard_normal(shape)
        values = np.where(is_wide, np.clip(near_zero, low, high), values)
    if np.dtype(leaf.field.dtype).kind != "f":
        values = np.rint(values)
    return values.astype(leaf.field.dtype)


def _are_close(actual: np.ndarray, expected: np.ndarray) -> bool:
    scale = max(np.abs(expected).max(), 1)
    tolerance = max(_RELATIVE_TOLERANCE, np.finfo(expected.dtype).eps) * scale
    return np.allclose(actual, expected, rtol=0, atol=tolerance)
