import re
import subprocess
import sys
from pathlib import Path

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium import spaces
from stable_baselines3 import DQN, SAC, TD3
from stable_baselines3.common.buffers import NStepReplayBuffer
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecNormalize

from sluice_client import Buffer
from sluice_client.adapters.sb3 import replay_buffer_class
from tests.support.client_rows import length
from tests.support.server_command import Server

EXAMPLE = Path(__file__).parents[2] / "examples" / "sb3_sac.py"
VECTOR = spaces.Box(-1, 1, (3,), np.float64)
IMAGE = spaces.Box(0, 255, (36, 36, 1), np.uint8)
DICT = spaces.Dict(arm=VECTOR, tool=spaces.Discrete(5), switches=spaces.MultiBinary(2))


class Noise(gymnasium.Env):
    """Gives random observations and rewards. Its episodes terminate, or are cut at four steps."""

    def __init__(self, observation_space, action_space):
        self.observation_space = observation_space
        self.action_space = action_space

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.observation_space.seed(int(self.np_random.integers(2**31)))
        self._steps = 0
        return self.observation_space.sample(), {}

    def step(self, action):
        self._steps += 1
        reward = self.np_random.normal()
        terminated = self.np_random.random() < 0.2
        return self.observation_space.sample(), reward, terminated, self._steps == 4, {}


class Detour(gymnasium.Env):
    """Action 0 ends the episode with 0.5. Three of action 1 in a row end it with 1."""

    observation_space = spaces.Discrete(4)
    action_space = spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        self._place = 0
        return self._place, {}

    def step(self, action):
        if action == 0:
            return self._place, 0.5, True, False, {}
        self._place += 1
        return self._place, float(self._place == 3), self._place == 3, False, {}


def small():
    """Returns new options each time, since a model changes its `policy_kwargs`."""
    return {"policy_kwargs": {"net_arch": [16]}, "batch_size": 32, "device": "cpu"}


@pytest.fixture
def model_on(service):
    """Makes small models whose replay is in a buffer of the service, and closes them afterwards."""
    models = []

    def make(algorithm, env, buffer=None, **options):
        buffer_class = replay_buffer_class(service.address, buffer=buffer or service.new())
        options = {"policy": "MlpPolicy"} | small() | options
        models.append(algorithm(env=env, replay_buffer_class=buffer_class, **options))
        return models[-1]

    yield make
    for model in models:
        model.replay_buffer.close()


def distinct_transitions(model, draws=1200):
    """Returns the distinct rows of a large sample in order, and each field's dtype and shape."""
    samples = model.replay_buffer.sample(draws, model.get_vec_normalize_env())
    tensors = []
    for field in samples:
        if field is not None:
            tensors += field.values() if isinstance(field, dict) else [field]
    table = torch.cat([tensor.reshape(draws, -1)[:, :8].double() for tensor in tensors], dim=1)
    description = [type(samples), *((tensor.dtype, tensor.shape) for tensor in tensors)]
    return table.unique(dim=0), description


@pytest.mark.parametrize(
    ("algorithm", "policy", "observation_space", "envs", "normalize", "kwargs"),
    [
        (SAC, "MlpPolicy", VECTOR, 1, False, {}),
        (SAC, "MlpPolicy", VECTOR, 3, True, {}),
        (TD3, "MlpPolicy", VECTOR, 2, False, {"handle_timeout_termination": False}),
        (SAC, "MultiInputPolicy", DICT, 2, True, {}),
        (DQN, "MlpPolicy", spaces.Discrete(9), 2, False, {}),
        (DQN, "CnnPolicy", IMAGE, 1, False, {}),
    ],
)
def test_samples_are_those_of_the_librarys_own_buffer_and_train_a_model(
    model_on, algorithm, policy, observation_space, envs, normalize, kwargs
):
    def make_env():
        action_space = spaces.Discrete(3) if algorithm is DQN else spaces.Box(-2, 2, (2,))
        env = make_vec_env(lambda: Noise(observation_space, action_space), envs, seed=0)
        keys = ["arm"] if observation_space is DICT else None
        return VecNormalize(env, norm_obs_keys=keys) if normalize else env

    options = {"policy": policy, "seed": 0, "learning_starts": 24, "replay_buffer_kwargs": kwargs}
    own = algorithm(env=make_env(), buffer_size=100, **options, **small()).learn(24)
    model = model_on(algorithm, make_env(), **options).learn(24)

    expected, expected_description = distinct_transitions(own)
    transitions, description = distinct_transitions(model)
    assert len(transitions) == 24
    assert model.replay_buffer.sample_age.shape == (1200,)
    assert description == expected_description
    torch.testing.assert_close(transitions, expected)
    assert model.replay_buffer.size() == own.replay_buffer.size()

    before = model.policy.parameters_to_vector()
    model.learn(24, reset_num_timesteps=False)
    assert not np.array_equal(model.policy.parameters_to_vector(), before)


def test_n_step_samples_are_those_of_the_librarys_own_buffer(model_on):
    def make_env():
        return VecNormalize(make_vec_env(lambda: Noise(VECTOR, VECTOR), 2, seed=0))

    options = {"seed": 0, "replay_buffer_kwargs": {"n_steps": 3, "gamma": 0.9}}
    own = SAC("MlpPolicy", make_env(), replay_buffer_class=NStepReplayBuffer, **options, **small())
    expected, expected_description = distinct_transitions(own.learn(40))
    transitions, description = distinct_transitions(model_on(SAC, make_env(), **options).learn(40))
    assert description == expected_description
    assert len(transitions) == 40 - 2 * 2  # Each environment's newest two wait for later steps.
    distances = (transitions[:, None] - expected).abs().amax(dim=2)
    assert distances.amin(dim=1).max() < 1e-5
    assert transitions[:, -1].unique().tolist() == pytest.approx([0.9**3, 0.9**2, 0.9])


def test_dqn_learns_the_values_of_a_delayed_reward(model_on):
    options = {"learning_rate": 1e-2, "target_update_interval": 50, "exploration_final_eps": 1.0}
    model = model_on(DQN, Detour(), gamma=0.9, train_freq=1, seed=0, **options).learn(1000)
    values = model.q_net(torch.arange(3)).detach()
    np.testing.assert_allclose(values, [[0.5, 0.81], [0.5, 0.9], [0.5, 1.0]], atol=0.05)


def test_samples_keep_up_with_a_young_buffer_and_with_a_reset(service):
    space = spaces.Discrete(1000)
    buffer = service.new()
    replay = replay_buffer_class(service.address, buffer=buffer)(10_000, space, space, "cpu")

    def add_and_sample(number, count):
        values = np.array([number])
        for _ in range(count):
            replay.add(values, values, values, values, np.array([False]), [{}])
        return set(replay.sample(32).actions.flatten().tolist())

    assert add_and_sample(1, count=40) == {1}
    with Buffer(service.address, name=buffer) as other_client:
        other_client.clear()  # A 1 can now only come from what the reader fetched earlier.
        assert add_and_sample(2, count=20) == {2}
        assert len(other_client) == 20
    replay.reset()
    assert replay.size() == 0
    assert add_and_sample(3, count=20) == {3}
    replay.close()


def test_two_learners_sample_each_others_steps(service, model_on):
    buffer = service.new()
    first = model_on(SAC, make_vec_env("Pendulum-v1", 2), buffer, learning_starts=10, seed=1)
    second = model_on(TD3, "Pendulum-v1", buffer, learning_starts=10, seed=5)
    for model in (first, second, first, second):
        model.learn(10, reset_num_timesteps=False)
    first.replay_buffer.close()
    assert second.replay_buffer.size() == 40
    transitions, _ = distinct_transitions(first)
    assert len(transitions) == 40
    assert torch.equal(transitions, distinct_transitions(second)[0])


RESUME = """
import sys
import gymnasium
from stable_baselines3 import DQN

model = DQN.load(sys.argv[1], gymnasium.make("CartPole-v1"))
print(model.replay_buffer.size())
model.learn(20, reset_num_timesteps=False)
"""


def test_a_saved_model_predicts_without_the_server_and_finds_its_replay_after_a_crash(tmp_path):
    with Server(tmp_path / "run", online={}) as server:
        buffer_class = replay_buffer_class(server.address, buffer="online")
        model = DQN("MlpPolicy", "CartPole-v1", replay_buffer_class=buffer_class, **small())
        model.learn(120)
        model.save(tmp_path / "model")
        model.save_replay_buffer(tmp_path / "replay")
        server.kill()

        observations = np.random.default_rng(0).normal(size=(20, 4))
        actions, _ = DQN.load(tmp_path / "model").predict(observations, deterministic=True)
        np.testing.assert_array_equal(actions, model.predict(observations, deterministic=True)[0])

        server.start()
        command = [sys.executable, "-c", RESUME, tmp_path / "model"]
        assert subprocess.check_output(command, text=True, timeout=300).split()[-1] == "120"
        assert length(server.address, "online") == 140  # That script closed nothing.

        other = DQN("MlpPolicy", "CartPole-v1", buffer_size=10, **small())
        other.load_replay_buffer(tmp_path / "replay")
        assert other.learn(20).replay_buffer.size() == 160
        other.replay_buffer.close()


def test_a_saved_model_can_be_loaded_with_another_buffer(service, model_on, tmp_path):
    model_on(DQN, "CartPole-v1").learn(8).save(tmp_path / "model")
    buffer = service.new()
    buffer_class = replay_buffer_class(service.address, buffer=buffer)
    env = make_vec_env("CartPole-v1", 3)
    model = DQN.load(tmp_path / "model", env, replay_buffer_class=buffer_class)
    model.learn(12).replay_buffer.close()
    assert length(service.address, buffer) == 12


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"optimize_memory_usage": True}, "optimize_memory_usage cannot work"),
        ({"buffer_size": 500}, "buffer_size is 500, but the buffer .* holds 10000"),
        ({"replay_buffer_kwargs": {"n_steps": 3}}, "needs the model's gamma"),
        ({"replay_buffer_kwargs": {"n_steps": 5, "gamma": 0.9}}, r"n_steps \(5\) is larger"),
        ({"buffer": "prioritized0"}, "samples uniformly"),
        ({"buffer": "queue0"}, "samples uniformly"),
        ({"buffer": "missing"}, "missing"),
    ],
)
def test_what_cannot_work_is_refused_by_the_first_step(model_on, options, message):
    with pytest.raises(ValueError, match=message):
        model_on(DQN, "CartPole-v1", **{"buffer": "plain0"} | options).learn(1)


def test_a_model_with_other_spaces_cannot_join_a_buffer(service, model_on):
    buffer = service.new()
    model_on(DQN, "CartPole-v1", buffer).learn(4).replay_buffer.close()
    with pytest.raises(ValueError, match="does not fit the buffer"):
        model_on(SAC, "Pendulum-v1", buffer).learn(1)


def test_the_library_warns_that_its_own_n_steps_does_not_reach_the_buffer(model_on):
    with pytest.warns(UserWarning, match="n_steps.*replay_buffer_kwargs"):
        model_on(DQN, "CartPole-v1", "plain0", n_steps=3)


def run_example(address, *flags):
    command = [sys.executable, EXAMPLE, f"--address={address}", *flags]
    return subprocess.check_output(command, text=True, timeout=600)


def test_the_example_runs(service):
    assert "Mean return: -" in run_example(service.address, "--steps=120")
    assert length(service.address, "training_table") == 120


@pytest.mark.long
def test_the_example_learns_to_swing_the_pendulum_up():
    with Server() as server:
        output = run_example(server.address)
    print(output)
    assert int(re.search(r"Mean return: (-?\d+)", output)[1]) > -400
