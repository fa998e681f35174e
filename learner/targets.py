"""The targets and weights that the algorithms learn from, as pure functions of NumPy arrays.

TF-Agents has helpers for advantages and n-step returns, but they are wrong around episode ends.
"""

from typing import NamedTuple

import numpy as np


class NStepReturns(NamedTuple):
    """The parts of the target `reward + discount * value`. Every array is [windows].

    Attributes:
        reward: The discounted sum of the rewards of the steps that were used.
        discount: The discount of the value after the last of them. It is 0 after a termination.
        steps: How many steps were used: n, or fewer if the episode ended.
    """

    reward: np.ndarray
    discount: np.ndarray
    steps: np.ndarray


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


def n_step_returns(
    *, rewards: np.ndarray, terminated: np.ndarray, is_step: np.ndarray, gamma: float
) -> NStepReturns:
    """Sums the discounted rewards of each window of n rows, up to the end of its first episode.

    Args:
        rewards: Each row's reward, [windows, n].
        terminated: Whether a row ended its episode other than by truncation, [windows, n].
        is_step: False for a row that starts the next episode, [windows, n]. The first row of each
            window must be a step.
        gamma: The discount.

    Raises:
        ValueError: If the arrays are not all [windows, n].
    """
    if not rewards.shape == terminated.shape == is_step.shape or rewards.ndim != 2:
        raise ValueError("Every array must be [windows, n].")
    in_first_episode = np.logical_and.accumulate(is_step, axis=1)
    steps = in_first_episode.sum(axis=1)
    step_discounts = gamma ** np.arange(rewards.shape[1])
    reward = (rewards * in_first_episode) @ step_discounts
    has_terminated = (terminated & in_first_episode).any(axis=1)
    discount = np.where(has_terminated, 0.0, gamma**steps)
    return NStepReturns(reward.astype(np.float32), discount.astype(np.float32), steps)


def importance_weights(relative_probabilities: np.ndarray, exponent: float) -> np.ndarray:
    """Returns the weights that correct for prioritized sampling. The largest in each batch is 1.

    Args:
        relative_probabilities: How many times as likely each example was to be drawn as under
            uniform sampling, [..., batch].
        exponent: From 0 for no correction to 1 for a full one.
    """
    weights = relative_probabilities.astype(np.float64) ** -exponent
    return (weights / weights.max(axis=-1, keepdims=True)).astype(np.float32)
