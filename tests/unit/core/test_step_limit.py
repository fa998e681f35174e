"""Evaluating a policy whose episodes would never end."""

import math
import threading

import numpy as np
import pytest

from sluice_core.config import loader
from sluice_core.envs import environments
from sluice_core.envs.task import make_task
from sluice_core.evaluation import episodes, step_limit
from tests.support.processes import tiny


class AlwaysUp:
    def act(self, observations, rng):
        return {"action": np.zeros(1, np.int64)}

    def advance(self, kinds, rewards):
        pass


def play(count, **env):
    task = make_task(loader.load(tiny("dqn", env={"id": "CliffWalking-v1", **env})))
    return episodes.play(task, AlwaysUp(), count, threading.Event())


def test_a_walk_that_never_arrives_is_cut_off_with_one_warning(monkeypatch, caplog):
    monkeypatch.setattr(step_limit, "MAX_EPISODE_STEPS", 50)
    result = play(2)
    assert (result["returns"], result["cut_off_episodes"]) == ([-50, -50], 2)
    assert caplog.text.count("Cut an episode off") == 1


@pytest.mark.parametrize(
    "env",
    [
        {"max_episode_steps": 80},
        {"wrappers": [{"name": "TimeLimit", "kwargs": {"max_episode_steps": 80}}]},
    ],
)
def test_a_longer_time_limit_is_kept(monkeypatch, caplog, env):
    monkeypatch.setattr(step_limit, "MAX_EPISODE_STEPS", 50)
    result = play(1, **env)
    assert (result["returns"], result["cut_off_episodes"]) == ([-80], 0)
    assert "Cut" not in caplog.text


def test_an_atari_game_keeps_the_limit_of_its_emulator():
    config = loader.load(tiny("dqn", env={"id": "ALE/Pong-v5"}))
    with environments.make(config.env) as env:
        assert step_limit.step_limit(env) == math.inf
