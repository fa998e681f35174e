"""What hindsight takes from a goal environment, and the environments that it refuses."""

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

from sluice_client.errors import ConfigError
from sluice_core.config import loader
from sluice_core.config.env import EnvConfig, WrapperConfig
from sluice_core.envs import goals
from tests.support.processes import tiny
from tests.support.sparse_envs import BIT_FLIP, BITS, BitFlip

POINT = spaces.Box(0, 9, (2,))
ACHIEVED = np.float32([[1, 2], [3, 4], [5, 6]])
DESIRED = np.float32([[1, 2], [3, 0], [5, 6]])


class Goals(gymnasium.Env):
    """Has the goal spaces and the methods that it is given, and is never stepped."""

    action_space = spaces.Discrete(2)

    def __init__(self, achieved=POINT, desired=POINT, **methods):
        self.observation_space = spaces.Dict(achieved_goal=achieved, desired_goal=desired)
        vars(self).update(methods)

    def reset(self, *, seed=None, options=None):
        self.observation_space.seed(seed)
        return self.observation_space.sample(), {}


class BitFlips(gymnasium.vector.SyncVectorEnv):
    """A vector environment with a `compute_reward` of its own."""

    def __init__(self, num_envs, max_episode_steps):
        super().__init__([BitFlip] * num_envs)

    def compute_reward(self, achieved, desired, info):
        return batched(achieved, desired, info)


class Doubled(gymnasium.Wrapper):
    """Overrides the `compute_reward` of the environment inside."""

    def compute_reward(self, achieved, desired, info):
        return 2 * self.unwrapped.compute_reward(achieved, desired, info)


gymnasium.register("Goals-v0", Goals)
gymnasium.register("BitFlips-v0", vector_entry_point=BitFlips, max_episode_steps=6)


def opened(max_episode_steps=5, **kwargs):
    return goals.opened(
        EnvConfig(id="Goals-v0", kwargs=kwargs, max_episode_steps=max_episode_steps)
    )


def batched(achieved, desired, info):
    return (achieved == desired).all(axis=-1)


def declared_only(achieved, desired, info):
    raise NotImplementedError


@pytest.mark.parametrize(
    "method",
    [
        batched,
        lambda achieved, desired, info: bool((achieved == desired).all()),
        lambda achieved, desired, info: bool(
            achieved[0] == desired[0] and achieved[1] == desired[1]
        ),
        lambda achieved, desired, info: (
            (achieved == desired).all() & np.ones(achieved.shape[:-1], bool)
        ),
    ],
    ids=["batched", "one answer", "fails on a batch", "wrong on a batch"],
)
def test_each_step_gets_its_own_answer_however_a_method_treats_a_batch(method):
    with opened(compute_reward=method, compute_terminated=method) as env:
        rewards = env.compute_reward(ACHIEVED, DESIRED, {})
        terminated = env.compute_terminated(ACHIEVED, DESIRED, {})
    assert (rewards.dtype, rewards.tolist()) == (np.float32, [1, 0, 1])
    assert (terminated.dtype, terminated.tolist()) == (bool, [True, False, True])


def test_a_method_that_takes_batches_is_called_once_for_each():
    shapes = []

    def compute_reward(achieved, desired, info):
        shapes.append(achieved.shape)
        return batched(achieved, desired, info)

    with opened(compute_reward=compute_reward, compute_terminated=declared_only) as env:
        shapes.clear()
        env.compute_reward(ACHIEVED, DESIRED, {})
    assert shapes == [(3, 2)]
    assert env.compute_terminated is None


def test_a_wrappers_method_comes_before_the_environments():
    wrappers = (WrapperConfig(name=f"{__name__}:Doubled"),)
    with goals.opened(EnvConfig(**BIT_FLIP, wrappers=wrappers)) as env:
        assert env.compute_reward(ACHIEVED, DESIRED, {}).tolist() == [0, -2, 0]


def test_a_vector_environment_gives_its_method_and_its_time_limit():
    wrappers = (WrapperConfig(name="RecordEpisodeStatistics"),)
    with goals.opened(EnvConfig(id="BitFlips-v0", vector=True, wrappers=wrappers)) as env:
        assert env.compute_reward(ACHIEVED, DESIRED, {}).tolist() == [1, 0, 1]
    assert (env.time_limit, env.compute_terminated) == (6, None)


def test_a_goal_may_be_a_dict():
    def compute_reward(achieved, desired, info):
        return float(np.array_equal(achieved["at"], desired["at"]))

    space = spaces.Dict(at=POINT)
    with opened(achieved=space, desired=space, compute_reward=compute_reward) as env:
        assert env.compute_reward({"at": ACHIEVED}, {"at": DESIRED}, {}).tolist() == [1, 0, 1]


@pytest.mark.parametrize(
    ("kwargs", "message"),
    [
        ({}, "no method compute_reward"),
        ({"compute_reward": batched, "max_episode_steps": None}, "Set env.max_episode_steps"),
        ({"compute_reward": batched, "desired": spaces.Discrete(3)}, "arrays of one shape"),
        (
            {"compute_reward": lambda a, d, info: info["cost"]},
            r"KeyError\('cost'\).*`info` is empty",
        ),
        ({"compute_reward": lambda a, d, info: a - d}, "Make it give one value"),
        ({"compute_reward": lambda a, d, info: None}, "did not return a finite number"),
    ],
)
def test_an_environment_that_cannot_work_is_refused_with_the_fix(kwargs, message):
    with pytest.raises(ConfigError, match=message), opened(**kwargs):
        pass


def test_replay_keeps_episodes_of_the_environments_time_limit_together():
    def episode_steps(env=BIT_FLIP, **changes):
        return goals.longest_episode(loader.load(tiny("dqn", env=env, **changes)))

    assert episode_steps() is None
    assert episode_steps(replay__hindsight={}) == BITS
    assert episode_steps(replay__hindsight={}, env__max_episode_steps=7) == 7
    with pytest.raises(ConfigError, match=r"replay\.capacity_steps is 100000\. Raise that"):
        episode_steps(replay__hindsight={}, env__max_episode_steps=200_000)
    with pytest.raises(ConfigError, match="observes a Dict with achieved_goal"):
        episode_steps({"id": "CartPole-v1"}, replay__hindsight={})


def test_the_presets_drone_is_rewarded_and_succeeds_only_at_its_goal():
    with gymnasium.make(loader.load("sac_hindsight").env.id) as env:
        observation, _ = env.reset(seed=0)
        outcomes = []
        truncated = False
        while not truncated:
            thrust = 3 * (observation["desired_goal"] - observation["achieved_goal"])
            observation, reward, _, truncated, info = env.step(thrust.clip(-1, 1))
            assert observation in env.observation_space
            outcomes.append((reward, info["is_success"]))
    assert (len(outcomes), outcomes[0], outcomes[-1]) == (50, (-1, False), (0, True))
