import numpy as np
import pytest

from learner import targets
from learner.loops.pacing import Pace
from learner.networks.normalizers import RewardScaler, RunningMoments
from learner.progress.counters import Progress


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
        rewards=[1, 500], values=[0, 300], next_values=[20, 0], terminated=[terminated, False],
        continues=[False, False],
    )  # fmt: skip
    assert found[0] == pytest.approx(target)
    total, discount, steps = targets.n_step_returns(
        rewards=np.array([[1, 0, 500]]),
        terminated=np.array([[terminated, False, False]]),
        is_step=np.array([[True, False, True]]),
        gamma=0.9,
    )
    assert total + discount * 20 == pytest.approx([target]) and steps == [1]


def test_two_step_return_from_a_terminal_step_ignores_the_next_episodes_reward():
    total, discount, _ = targets.n_step_returns(
        rewards=np.array([[1, 1000], [1, 10]]),
        terminated=np.array([[True, False], [False, False]]),
        is_step=np.array([[True, False], [True, True]]),
        gamma=0.9,
    )
    assert total == pytest.approx([1, 10]) and discount == pytest.approx([0, 0.81])


def test_a_constant_reward_scales_to_a_twentieth_and_never_sticks_at_the_clip():
    scaler, is_step = RewardScaler(0.99), np.arange(20 * 1001) % 1001 != 0
    scaled = []
    for part in np.array_split(is_step, 40):
        scaler.update(np.zeros(len(part), int), np.ones(len(part)), part)
        scaled.append(scaler.scale(np.ones(1))[0])
    assert max(scaled) < 1 and scaled[-1] == pytest.approx(0.05, abs=0.005)


def test_running_moments_match_those_of_all_the_data():
    data, moments = np.random.default_rng(0).normal(5, 3, (100, 2)), RunningMoments((2,))
    for part in np.split(data, [1, 1, 30]):
        moments.update(part)
    assert moments.variables["mean"].numpy() == pytest.approx(data.mean(axis=0))
    assert moments.variables["variance"].numpy() == pytest.approx(data.var(axis=0))


def test_a_resume_at_step_50000_owes_no_updates():
    pace, progress = Pace(1.0, 32, 10**6), Progress(env_steps=50_000, updates=7)
    pace.observe(progress, missing_steps=-49_000)
    assert pace.updates_due(progress) == 0
    progress.env_steps += 32
    assert pace.updates_due(progress) == 32


@pytest.mark.parametrize("actors", [2, 3, 200])
@pytest.mark.parametrize("steps_per_update", [0.1, 1.0, 7.5])
def test_updates_keep_to_the_steps_although_one_actor_never_uses_its_grant(
    actors, steps_per_update
):
    pace, progress = Pace(steps_per_update, 8, 10**6), Progress()
    unused = dict.fromkeys(range(actors), 0)
    for _ in range(200):
        pace.observe(progress, missing_steps=0)
        granted = pace.grants(progress, unused, envs=actors)
        progress.env_steps += sum(granted.values()) - granted[0]
        unused = dict.fromkeys(granted, 0) | {0: granted[0]}
        progress.updates += pace.updates_due(progress)
        lead = progress.env_steps - progress.updates * steps_per_update
        assert 0 <= lead <= max(24 * steps_per_update, actors) + 2
    assert progress.updates >= 8 * 100
