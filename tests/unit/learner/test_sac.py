"""SAC's target and losses against values worked out by hand.

The policy is a standard normal, squashed. At the observation its noise is 0, which gives the action
0 with log probability -0.91894. At the next its noise is 1, which gives tanh(1) = 0.76159 with log
probability -1.41894 - log(1 - 0.76159 ** 2) = -0.55138.
"""

import numpy as np
import pytest

from tests.support.literal_updates import first_transition, linear_trainer, reset, set_layers, step

NOISE = np.float32([0, 1]).reshape(1, 1, 2, 1)
# A critic's inputs are Pendulum's three numbers and the action. This is 10 * position + 2 * action.
KERNEL = [[10], [0], [0], [2]]
TARGET_CRITICS = {"target_1/0/kernel": KERNEL, "target_2/0/kernel": KERNEL}


@pytest.fixture(scope="module")
def sac():
    return linear_trainer(
        "sac",
        "Pendulum-v1",
        agent__batch_size=1,
        agent__gamma=0.9,
        agent__initial_temperature=0.5,
        agent__tau=0.25,
        replay__prioritized=True,
    )


def update(sac, layers, *rows, weight=1):
    task, trainer = sac
    set_layers(trainer, layers)
    batch = first_transition(task, *rows) | {"noise": NOISE, "weight": np.float32([[weight]])}
    return trainer.updater(batch, 1)


@pytest.mark.parametrize("higher_critic", ["target_1", "target_2"])
def test_the_target_discounts_the_lower_target_critic_plus_the_entropy_term(sac, higher_critic):
    layers = TARGET_CRITICS | {f"{higher_critic}/0/bias": [5]}
    result = update(sac, layers, reset(7), step(1, reward=1))
    # The critics say 0, so the error is the target: 1 + 0.9 * (10 + 2 * 0.76159 + 0.5 * 0.55138).
    assert result.errors.item() == pytest.approx(11.61899, abs=1e-4)


@pytest.mark.parametrize(("ending", "target"), [("truncated", 11.61899), ("terminated", 1)])
def test_only_a_truncated_episode_bootstraps_from_its_final_observation(sac, ending, target):
    result = update(sac, TARGET_CRITICS, reset(7), step(1, reward=1, ending=ending), reset(100))
    assert result.errors.item() == pytest.approx(target, abs=1e-4)


def test_the_critic_loss_is_the_weighted_mean_of_both_critics_squared_errors(sac):
    layers = {"critic_1/0/kernel": KERNEL, "critic_2/0/bias": [7]}
    last_step = step(0, reward=1, action=1, ending="terminated")
    result = update(sac, layers, reset(0.2), last_step, weight=0.5)
    # Pendulum's actions run from -2 to 2, so the first critic says 10 * 0.2 + 2 * 0.5 = 3.
    assert result.metrics["critic_loss"] == pytest.approx(0.5 * (2**2 + 6**2) / 2)
    assert result.errors.item() == pytest.approx((2 + 6) / 2)


def test_the_actor_maximizes_the_lower_critic_and_the_temperature_seeks_the_target_entropy(sac):
    layers = {"critic_1/0/bias": [7], "critic_2/0/bias": [3]}
    metrics = update(sac, layers, reset(0), step(0, reward=0)).metrics
    assert metrics["actor_loss"] == pytest.approx(0.5 * -0.91894 - 3, abs=1e-4)
    # The target entropy is -1, for one dimension.
    assert metrics["temperature_loss"] == pytest.approx(np.log(0.5) * (0.91894 + 1), abs=1e-4)


def test_each_target_critic_moves_by_tau_towards_its_own_critic(sac):
    _, trainer = sac
    update(sac, {"critic_1/0/bias": [8], "critic_2/0/bias": [4]}, reset(0), step(0, reward=0))
    assert trainer.weights["target_1/0/bias"].numpy() == pytest.approx([2])
    assert trainer.weights["target_2/0/bias"].numpy() == pytest.approx([1])


def test_actions_are_uniform_in_the_bounds_until_the_first_update_and_then_the_actors(sac):
    task, trainer = sac
    set_layers(trainer, {})
    trainer.weights["untrained"].assign(1)

    def action_for_noise_of_one():
        outputs = trainer.policy.act(np.zeros((1, 3), np.float32), np.ones((1, 1), np.float32))
        return outputs["action"].numpy().item()

    assert action_for_noise_of_one() == pytest.approx(-2 + 4 * 0.84134, abs=1e-4)
    batch = first_transition(task, reset(0), step(0, reward=0))
    trainer.learn(batch | {"weight": np.float32([[1]])}, 1)
    assert action_for_noise_of_one() == pytest.approx(2 * 0.76159, abs=1e-4)
