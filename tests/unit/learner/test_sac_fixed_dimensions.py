"""SAC on actions of which some dimensions have equal bounds."""

import gymnasium
import numpy as np
import pytest

from tests.support.literal_updates import first_transition, linear_trainer, reset, set_layers, step


class OneFreeDimension(gymnasium.Env):
    observation_space = gymnasium.spaces.Box(-1, 1, (1,))
    action_space = gymnasium.spaces.Box(np.float32([-1, 3, 0]), np.float32([1, 3, 0]))


gymnasium.register("OneFreeDimension-v0", OneFreeDimension)


@pytest.fixture(scope="module")
def sac():
    return linear_trainer(
        "sac",
        "OneFreeDimension-v0",
        agent__batch_size=1,
        agent__gamma=0.9,
        agent__initial_temperature=0.5,
    )


def test_the_losses_are_those_of_the_free_dimension_alone(sac):
    task, trainer = sac
    # Each critic adds up the two fixed dimensions, where the actor's outputs are far from 0.
    names = ("critic_1", "critic_2", "target_1", "target_2")
    critics = {f"{name}/0/kernel": [[0], [0], [5], [5]] for name in names}
    set_layers(trainer, critics | {"actor/0/bias": [0, 2, 2, 0, -1, -1]})
    batch = first_transition(task, reset(0), step(0, reward=0, action=[0, 3, 0]))
    metrics = trainer.updater(batch | {"noise": np.zeros((1, 1, 2, 3), np.float32)}, 1).metrics
    log_probability = -0.91894  # Of a standard normal, at 0.
    assert metrics["critic_loss"] == pytest.approx((0.9 * 0.5 * log_probability) ** 2, abs=1e-4)
    assert metrics["actor_loss"] == pytest.approx(0.5 * log_probability, abs=1e-4)
    entropy_above_target = -log_probability + 1
    assert metrics["temperature_loss"] == pytest.approx(
        np.log(0.5) * entropy_above_target, abs=1e-4
    )


def test_weights_with_an_output_for_every_dimension_act_within_the_bounds(sac):
    _, trainer = sac
    set_layers(trainer, {"actor/0/bias": [1, 2, 2, 0, 0, 0], "untrained": 0})
    outputs = trainer.policy.act(np.zeros((1, 1), np.float32), np.zeros((1, 3), np.float32))
    assert outputs["action"].numpy()[0] == pytest.approx([np.tanh(1), 3, 0])
