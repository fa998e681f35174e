"""DQN's n-step target and loss against values worked out by hand."""

import numpy as np
import pytest

from tests.support.literal_updates import first_transition, linear_trainer, reset, set_layers, step

# The outputs are a state's value and two advantages, so the target network values both actions at
# 10 * position. The online network values action 0 at 3, and action 1 at 1.
LAYERS = {"target/0/kernel": [[10, 0, 0], [0] * 3, [0] * 3, [0] * 3], "q/0/bias": [2, 1, -1]}


@pytest.fixture(scope="module")
def dqn():
    return linear_trainer(
        "dqn",
        "CartPole-v1",
        agent__batch_size=1,
        agent__gamma=0.5,
        agent__n_step=2,
        agent__tau=0.25,
        replay__prioritized=True,
    )


def update(dqn, *rows):
    task, trainer = dqn
    set_layers(trainer, LAYERS)
    return trainer.learn(first_transition(task, *rows) | {"weight": np.float32([[0.5]])}, 1)


def test_the_target_sums_n_rewards_and_discounts_the_value_n_times(dqn):
    result = update(dqn, reset(7), step(1, reward=4, action=0), step(2, reward=6, action=1))
    target = 4 + 0.5 * 6 + 0.25 * 20
    assert result.errors.item() == pytest.approx(target - 3)
    assert result.metrics["q_loss"] == pytest.approx(0.5 * (target - 3) ** 2)


@pytest.mark.parametrize(("ending", "target"), [("truncated", 4 + 0.5 * 10), ("terminated", 4)])
def test_only_a_truncated_episode_bootstraps_from_its_final_observation(dqn, ending, target):
    result = update(dqn, reset(7), step(1, reward=4, action=1, ending=ending), reset(100))
    assert result.errors.item() == pytest.approx(target - 1)


def test_the_target_network_moves_by_tau_and_the_warm_up_ends(dqn):
    _, trainer = dqn
    trainer.weights["untrained"].assign(1)
    update(dqn, reset(0), step(0, reward=0), step(0, reward=0))
    assert trainer.weights["target/0/bias"].numpy() == pytest.approx([0.5, 0.25, -0.25])
    assert trainer.weights["untrained"].numpy() == 0
