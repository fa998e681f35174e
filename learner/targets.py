"""Learning targets, as pure functions of arrays."""

import numpy as np


def advantages(
    *,
    rewards: np.ndarray,
    values: np.ndarray,
    next_values: np.ndarray,
    terminated: np.ndarray,
    continues: np.ndarray,
    gamma: float,
    gae_lambda: float,
) -> np.ndarray:
    """Generalized advantage estimates. Every array is [steps].

    `next_values` is the value of the observation that a step itself led to, so a time limit
    bootstraps from the episode's final observation. `continues[i]` says that step i + 1 is the next
    step of the same episode.
    """
    if len({a.shape for a in (rewards, values, next_values, terminated, continues)}) != 1:
        raise ValueError("Every array must have one entry for each step.")
    errors = (rewards + gamma * np.where(terminated, 0.0, next_values) - values).tolist()
    carried = np.where(continues, gamma * gae_lambda, 0.0).tolist()
    following = 0.0
    for step in reversed(range(len(errors))):
        errors[step] = following = errors[step] + carried[step] * following
    return np.array(errors, np.float32)


def n_step_returns(
    *, rewards: np.ndarray, terminated: np.ndarray, is_step: np.ndarray, gamma: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Sums rewards up to the episode's end. Every array is [windows, n], and starts with a step.

    Returns the discounted sum, the discount of the value that follows, and how many steps were
    used, each [windows]. A row that is not a step starts the next episode.
    """
    if not rewards.shape == terminated.shape == is_step.shape or rewards.ndim != 2:
        raise ValueError("Every array must be [windows, n].")
    used = np.logical_and.accumulate(is_step, axis=1)
    steps = used.sum(axis=1)
    total = (rewards * used) @ gamma ** np.arange(rewards.shape[1])
    discount = np.where((terminated & used).any(axis=1), 0.0, gamma**steps)
    return total.astype(np.float32), discount.astype(np.float32), steps


def importance_weights(odds: np.ndarray, exponent: float) -> np.ndarray:
    """Weights for batches along the last axis, of which the largest in each is 1.

    `odds` is how many times as likely each example was to be drawn as under uniform sampling.
    """
    weights = odds.astype(np.float64) ** -exponent
    return (weights / weights.max(axis=-1, keepdims=True)).astype(np.float32)
