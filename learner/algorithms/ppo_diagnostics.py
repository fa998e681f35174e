"""Figures that show whether PPO's updates are of a sound size, and whether its critic is of use."""

import numpy as np

_LARGEST_LOG_RATIO = 50.0  # It keeps the estimate finite, however far a policy has moved.


def approximate_kl(old_log_probabilities: np.ndarray, new_log_probabilities: np.ndarray) -> float:
    """Estimates KL(old policy || new policy) from actions that the old one took.

    With ratio = new / old, it is the mean of (ratio - 1) - log(ratio), which is never negative.
    Both arguments are [steps].
    """
    log_ratios = new_log_probabilities.astype(np.float64) - old_log_probabilities
    log_ratios = np.minimum(log_ratios, _LARGEST_LOG_RATIO)
    return float(np.mean(np.expm1(log_ratios) - log_ratios))


def explained_variance(values: np.ndarray, returns: np.ndarray) -> float:
    """Returns 1 - Var(returns - values) / Var(returns), or 0 if all returns are the same.

    That is 1 for a perfect critic, and 0 for one that is no better than a constant. Both arguments
    are [steps].
    """
    total_variance = returns.var(dtype=np.float64)
    if not total_variance:
        return 0.0
    return float(1 - (returns - values).var(dtype=np.float64) / total_variance)
