"""What `env.vector` refuses, and how one environment of a vector is evaluated."""

import math
import threading

import gymnasium
import numpy as np
import pytest
from gymnasium.envs.registration import EnvSpec

from sluice_client.errors import ConfigError
from sluice_core.config import loader
from sluice_core.envs import environments
from sluice_core.envs.task import make_task
from sluice_core.evaluation import episodes, step_limit
from tests.support.processes import tiny
from tests.support.vector_envs import MODES, Walk, WalkVector

WALK = "tests.support.vector_envs:Walk-v0"


def config_of(**env):
    return loader.load(tiny("dqn", env={"id": WALK, "vector": True, **env}))


class FirstLegal:
    def act(self, observations, rng):
        return {"action": observations[1][:, -1].argmax(axis=1)}

    def advance(self, kinds, rewards):
        pass


@pytest.mark.parametrize("mode", MODES)
def test_an_evaluation_scores_as_in_a_single_environment(mode):
    def play(**env):
        keys = {"frame_stack": 2, "action_mask": "legal", "info_metrics": {"cost": "sum"}}
        task = make_task(config_of(**keys, **env))
        return episodes.play(task, FirstLegal(), 8, threading.Event())

    only_vector = play(
        id="tests.support.vector_envs:OnlyVector-v0", kwargs={"mode": mode, "length": 4}
    )
    single = play(vector=False, kwargs={"length": 4})
    if mode == "SameStep":  # Its own resets count as episodes, so none that is played is a fourth.
        single["success_rate"] = 0
    assert only_vector == single
    assert only_vector["info/cost"] == 10 and len(set(single["returns"])) > 1


def test_a_vector_with_a_time_limit_is_not_cut_off():
    with environments.make(config_of(id="CartPole-v1").env) as env:
        assert step_limit.step_limit(env) == math.inf
    with environments.make(config_of().env) as env:
        assert step_limit.step_limit(env) == step_limit.MAX_EPISODE_STEPS


def test_one_environment_of_a_vector_renders_one_frame():
    with environments.make(config_of(id="CartPole-v1").env, render=True) as env:
        env.reset(seed=0)
        assert np.shape(env.render()) == (400, 600, 3)


@pytest.mark.parametrize(
    ("env", "message"),
    [
        ({"auto_fire": True}, "env.auto_fire .*use_fire_reset"),
        ({"action_repeat": 2}, "env.action_repeat .*frameskip"),
        ({"pixels": "only"}, "env.pixels .*Set env.vector to false"),
        ({"randomize": {"parameters": {"x": {"type": "constant", "value": 1}}}}, "env.randomize"),
        ({"kwargs": {"num_envs": 2}}, "actors.envs_per_actor"),
        ({"kwargs": {"vectorization_mode": "async"}}, "actors.count"),
        ({"kwargs": {"colour": 1}}, "env.kwargs do not suit"),
        ({"max_episode_steps": 3}, "has no such argument"),
        ({"wrappers": [{"name": "AtariPreprocessing"}]}, "wraps a single environment"),
        ({"wrappers": [{"name": "NormalizeReward"}]}, "keeps statistics"),
        ({"wrappers": [{"name": "gymnasium.wrappers:OrderEnforcing"}]}, "env.wrappers"),
        ({"id": "Pendulum-v1"}, "has no vector entry point"),
        ({"id": "CartPool-v1"}, "Did you mean"),
    ],
)
def test_what_a_vector_cannot_do_is_refused_with_the_fix(env, message):
    with pytest.raises(ConfigError, match=message):
        make_task(config_of(**env))


def without_mode(num_envs):
    env = WalkVector(num_envs)
    env.metadata = {}
    return env


@pytest.mark.filterwarnings("ignore:.*AutoresetMode")
@pytest.mark.parametrize(
    ("entry_point", "message"),
    [
        (without_mode, "does not say when it resets"),
        (lambda num_envs: WalkVector(5), "its num_envs is 5"),
        (lambda num_envs: Walk(), "gave a Walk"),
        ("tests.toy_envs:Missing", "names no class"),
    ],
)
def test_an_unfit_vector_entry_point_is_refused(monkeypatch, entry_point, message):
    spec = EnvSpec("Odd-v0", vector_entry_point=entry_point)
    monkeypatch.setitem(gymnasium.registry, "Odd-v0", spec)
    with pytest.raises(ConfigError, match=message):
        make_task(config_of(id="Odd-v0"))


def test_a_registered_time_limit_that_the_entry_point_lacks_is_named(monkeypatch):
    spec = EnvSpec("Odd-v0", vector_entry_point=WalkVector, max_episode_steps=5)
    monkeypatch.setitem(gymnasium.registry, "Odd-v0", spec)
    with pytest.raises(ConfigError, match="is registered with max_episode_steps"):
        make_task(config_of(id="Odd-v0"))


def test_a_wrapper_that_refuses_without_a_word_is_quoted():
    config = config_of(kwargs={"mode": "SameStep"}, wrappers=[{"name": "FlattenObservation"}])
    with pytest.raises(ConfigError, match=r"(?i)autoreset"):
        make_task(config)
