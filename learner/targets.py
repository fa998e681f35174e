"""The targets and weights that the algorithms learn from, as pure functions of NumPy arrays.

TF-Agents has a helper for advantages, but it is wrong around episode ends.
"""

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
    """Returns generalized advantage estimates. Every array is [steps].

    Args:
        rewards: Each step's reward.
        values: The value of the observation that a step acted on.
        next_values: The value of the observation that a step itself led to. So a truncated episode
            bootstraps from its own final observation, and not from the next episode's first.
        terminated: Whether a step ended its episode other than by truncation.
        continues: Whether the next entry is the next step of the same episode.
        gamma: The discount.
        gae_lambda: From 0 for one-step errors to 1 for whole returns.

    Raises:
        ValueError: If the arrays differ in shape.
    """
    shapes = {array.shape for array in (rewards, values, next_values, terminated, continues)}
    if len(shapes) != 1:
        raise ValueError("Every array must have one entry for each step.")
    bootstrap_values = np.where(terminated, 0.0, next_values)
    # As lists, because a loop over Python's floats is faster than one over NumPy's.
    td_errors = (rewards + gamma * bootstrap_values - values).tolist()
    decays = np.where(continues, gamma * gae_lambda, 0.0).tolist()
    estimates = [0.0] * len(td_errors)
    advantage = 0.0
    for step in reversed(range(len(td_errors))):
        advantage = td_errors[step] + decays[step] * advantage
        estimates[step] = advantage
    return np.array(estimates, np.float32)


def importance_weights(relative_probabilities: np.ndarray, exponent: float) -> np.ndarray:
    """Returns the weights that correct for prioritized sampling. The largest in each batch is 1.

    Args:
        relative_probabilities: How many times as likely each example was to be drawn as under
            uniform sampling, [..., batch].
        exponent: From 0 for no correction to 1 for a full one.
    """
    weights = relative_probabilities.astype(np.float64) ** -exponent
    return (weights / weights.max(axis=-1, keepdims=True)).astype(np.float32)
