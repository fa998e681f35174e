"""PPO's returns and losses against values worked out by hand, and the making of its minibatches."""

import collections

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from learner.algorithms import ppo_diagnostics, ppo_minibatches
from learner.algorithms.ppo import OLD_LOG_PROBABILITY
from learner.loops.rollout import Rollout
from learner.updates.updater import RoundResult
from sluice_core.algorithms.ppo import LOG_PROBABILITY, PpoConfig
from tests.support.literal_updates import linear_trainer, one_block, reset, set_layers, step


@pytest.fixture(scope="module")
def ppo():
    return linear_trainer(
        "ppo",
        "CartPole-v1",
        agent__rollout_steps=4,
        agent__batch_size=4,
        agent__gamma=0.9,
        agent__gae_lambda=0.5,
        agent__normalize_observations=False,
        agent__normalize_rewards=False,
    )


@pytest.mark.parametrize(
    ("ending", "advantages", "returns"),
    [
        # The one-step errors are 1 + 0.9 * 2 - 1, then 2 + 0.9 * 10 - 2, then 3 + 0.9 * 20 - 100.
        ("truncated", [1.8 + 0.45 * 9, 9, -79], [6.85, 11, 21]),
        ("terminated", [1.8, 0, -79], [2.8, 2, 21]),
    ],
)
def test_returns_bootstrap_after_a_truncation_and_at_the_rollouts_end_but_not_a_termination(
    ppo, monkeypatch, ending, advantages, returns
):
    task, trainer = ppo
    set_layers(trainer, {"critic/0/kernel": [[1], [0], [0], [0]]})  # The value is the position.
    first_episode = [reset(1), step(2, reward=1), step(10, reward=2, ending=ending)]
    block_format, rows = one_block(task, *first_episode, reset(100), step(20, reward=3))
    trained_on = {}

    def record(data, updates):
        trained_on.update(data)
        return RoundResult({}, np.zeros(0))

    monkeypatch.setattr(trainer, "updater", record)
    trainer.learn(Rollout(block_format, rows, steps=np.array([1, 2, 4]), dropped=0))
    assert trained_on["observation/0"][:3, 0].tolist() == [1, 2, 100]
    assert trained_on["advantage"][:3] == pytest.approx(advantages)
    assert trained_on["return"][:3] == pytest.approx(returns)


def test_the_policy_loss_clips_the_ratio_only_where_that_makes_it_worse(ppo):
    _, trainer = ppo
    set_layers(trainer, {})  # Both actions have probability 0.5, and every value is 0.
    ratios = np.float32([1.5, 0.5, 1.5, 0.5])
    data = {
        "observation/0": np.zeros((4, 4), np.float32),
        "action": np.zeros(4, np.int64),
        OLD_LOG_PROBABILITY: np.log(0.5 / ratios),
        "advantage": np.float32([5, 5, 1, 1]),  # Normalized, they are 1, 1, -1 and -1.
        "return": np.float32([1, 1, 3, 3]),
        ppo_minibatches.INDICES: np.int32([[0, 1, 2, 3]]),
    }
    metrics, _ = trainer.updater(data, 1)
    assert metrics["policy_loss"] == pytest.approx(-(1.2 + 0.5 - 1.5 - 0.8) / 4, abs=1e-5)
    assert metrics["value_loss"] == pytest.approx(0.5 * (1 + 1 + 9 + 9) / 4)
    assert metrics["clip_fraction"] == 1


def test_the_kl_is_that_of_the_updated_policy_and_the_variance_that_of_the_old_critic(
    ppo, monkeypatch
):
    task, trainer = ppo
    set_layers(trainer, {"critic/0/kernel": [[1], [0], [0], [0]]})  # The value is the position.
    episodes = [reset(1), step(0, reward=2, ending="terminated")]
    episodes += [reset(3), step(0, reward=6, ending="terminated")]
    block_format, rows = one_block(task, *episodes)
    rows["action"][:] = 0
    rows[LOG_PROBABILITY.name][:] = np.log(0.5)

    def update(data, updates):
        set_layers(trainer, {"actor/0/bias": [np.log(3), 0]})  # Action 0 gets probability 0.75.
        return RoundResult({}, np.zeros(0))

    monkeypatch.setattr(trainer, "updater", update)
    metrics, _ = trainer.learn(Rollout(block_format, rows, steps=np.array([1, 3]), dropped=0))
    assert metrics["approximate_kl"] == pytest.approx(0.5 - np.log(1.5), abs=1e-6)
    assert metrics["explained_variance"] == pytest.approx(1 - 1 / 4)  # The errors are 1 and 3.


def test_the_approximate_kl_is_exact_for_actions_in_the_old_policys_proportions():
    old = np.log([0.75, 0.75, 0.75, 0.25])
    new = np.log([0.4, 0.4, 0.4, 0.6])
    exact = 0.75 * np.log(0.75 / 0.4) + 0.25 * np.log(0.25 / 0.6)
    assert ppo_diagnostics.approximate_kl(old, new) == pytest.approx(exact)


def test_the_diagnostics_stay_finite_so_that_they_never_end_a_run():
    assert ppo_diagnostics.explained_variance(np.float32([1, 2]), np.float32([5, 5])) == 0
    assert np.isfinite(ppo_diagnostics.approximate_kl(np.float32([-1000]), np.float32([0])))


def test_each_epoch_takes_every_step_once_in_an_order_of_its_own():
    config = PpoConfig(rollout_steps=32, batch_size=8, epochs=2)
    minibatches = ppo_minibatches.shuffle(32, config, np.random.default_rng(0))
    first, second = minibatches.indices.reshape(2, 32).tolist()
    assert minibatches.updates == 8
    assert sorted(first) == sorted(second) == list(range(32))
    assert first != second


@given(step_count=st.integers(1, 32), epochs=st.integers(1, 3))
def test_a_short_rollout_has_the_usual_shape_fewer_updates_and_whole_sequences(step_count, epochs):
    config = PpoConfig(
        rollout_steps=32, batch_size=8, epochs=epochs, recurrent_size=2, recurrent_steps=4
    )
    indices, updates = ppo_minibatches.shuffle(step_count, config, np.random.default_rng(0))
    assert indices.shape == (4 * epochs, 2, 4)
    assert updates >= 1
    assert (indices[..., 1:] == (indices[..., :-1] + 1) % step_count).all()
    if updates > 1:
        uses_of_each_sequence = collections.Counter(indices[:updates, :, 0].ravel().tolist())
        assert max(uses_of_each_sequence.values()) <= epochs
