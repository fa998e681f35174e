import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from learner import targets
from sluice_client.reading.n_step import n_step_returns


def advantages(**arrays):
    arrays = {name: np.array(values) for name, values in arrays.items()}
    return targets.advantages(**arrays, gamma=0.9, gae_lambda=1.0)


def test_advantages_bootstrap_from_the_value_after_the_last_step():
    found = advantages(
        rewards=[0, 0], values=[0, 0], next_values=[0, 10], terminated=[0, 0], continues=[1, 0]
    )
    assert found == pytest.approx([8.1, 9])


@pytest.mark.parametrize(("terminated", "target"), [(False, 19), (True, 1)])
def test_an_episodes_last_step_bootstraps_from_its_final_observation_unless_terminated(
    terminated, target
):
    found = advantages(
        rewards=[1, 500],
        values=[0, 300],
        next_values=[20, 0],
        terminated=[terminated, False],
        continues=[False, False],
    )
    assert found[0] == pytest.approx(target)
    total, discount, steps = n_step_returns(
        rewards=np.array([[1, 0, 500]]),
        terminated=np.array([[terminated, False, False]]),
        is_step=np.array([[True, False, True]]),
        gamma=0.9,
    )
    assert total + discount * 20 == pytest.approx([target]) and steps == [1]


def test_two_step_return_from_a_terminal_step_ignores_the_next_episodes_reward():
    total, discount, _ = n_step_returns(
        rewards=np.array([[1, 1000], [1, 10]]),
        terminated=np.array([[True, False], [False, False]]),
        is_step=np.array([[True, False], [True, True]]),
        gamma=0.9,
    )
    assert total == pytest.approx([1, 10]) and discount == pytest.approx([0, 0.81])


@given(st.lists(st.tuples(st.integers(-9, 9), st.integers(-9, 9)), min_size=1, max_size=8))
def test_with_lambda_one_an_advantage_is_the_discounted_return_less_the_value(steps):
    rewards = [reward for reward, _ in steps]
    values = [value for _, value in steps]
    is_last = np.arange(len(steps)) == len(steps) - 1
    found = advantages(
        rewards=rewards,
        values=values,
        next_values=[*values[1:], 1000],
        terminated=is_last,
        continues=~is_last,
    )
    discounted_return = sum(0.9**step * reward for step, reward in enumerate(rewards))
    assert found[0] == pytest.approx(discounted_return - values[0], abs=1e-4)


def test_a_termination_in_the_next_episode_does_not_stop_a_truncated_one_bootstrapping():
    found = n_step_returns(
        rewards=np.array([[1, 0, 500]]),
        terminated=np.array([[False, False, True]]),
        is_step=np.array([[True, False, True]]),
        gamma=0.9,
    )
    assert found.discount == pytest.approx([0.9])


def test_importance_weights_favour_rare_examples_and_peak_at_one_in_each_batch():
    weights = targets.importance_weights(np.array([[1, 4], [16, 0.25]]), exponent=0.5)
    assert weights == pytest.approx(np.array([[1, 0.5], [0.125, 1]]))
