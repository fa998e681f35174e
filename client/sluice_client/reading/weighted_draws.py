"""Draws positions in an array of masses, each in proportion to its mass. These are pure rules."""

import numpy as np

# A fetch with more mass than usual must give more batches, or its windows would be slighted. The
# limits keep the batches of one fetch under 100.
_LEAST_SHARE_OF_BATCHES = 0.75
_MOST_SHARE_OF_BATCHES = 1.12


def batch_count(usual_batches: float, relative_mass: float, rng: np.random.Generator) -> int:
    """Returns how many batches to draw from a fetch with so many times the usual mass.

    It rounds up or down at random, so that the mean is right, but returns at least 1.
    """
    share = min(max(relative_mass, _LEAST_SHARE_OF_BATCHES), _MOST_SHARE_OF_BATCHES)
    return max(int(usual_batches * share + rng.random()), 1)


def independent(
    masses: np.ndarray, batches: int, size: int, rng: np.random.Generator
) -> np.ndarray:
    """Draws [batches, size] positions with replacement, as a plain replay buffer does."""
    points = np.sort(rng.random(batches * size))  # A search for sorted points is much faster.
    return rng.permutation(_positions(masses, points)).reshape(batches, size)


def stratified(masses: np.ndarray, batches: int, size: int, rng: np.random.Generator) -> np.ndarray:
    """Draws [batches, size] positions that are spread evenly over the total mass.

    It cuts the mass into `size` equal strata, and each of those into `batches` equal cells. Each
    cell gives one position, and each batch has one from each stratum. All batches have their strata
    in the same random order, so any `size` successive positions are from different strata too.
    """
    count = batches * size
    points = rng.random(count)
    points += np.arange(count)
    points /= count
    by_stratum = _positions(masses, points).reshape(size, batches)
    rng.permuted(by_stratum, axis=1, out=by_stratum)
    return by_stratum[rng.permutation(size)].T


def _positions(masses: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Lays the masses end to end from 0 to 1, and returns the one that each point falls in."""
    if masses.min() == masses.max():
        return np.minimum(points * len(masses), len(masses) - 1).astype(np.intp)
    ends = np.cumsum(masses)
    return np.searchsorted(ends[:-1], points * ends[-1], side="right")
