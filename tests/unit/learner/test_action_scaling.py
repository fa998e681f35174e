"""How PPO scales a `Box` action by its bounds, and what a checkpoint keeps of that."""

import numpy as np
import pytest
import tensorflow as tf
from gymnasium import spaces

from learner.algorithms import ppo_heads, registry
from learner.progress.counters import Progress
from learner.saving import state
from sluice_client.errors import ConfigError
from sluice_core.algorithms.ppo import PpoConfig
from sluice_core.runs import checkpoints
from sluice_core.spaces.actions import action_leaves
from tests.support import matching_envs
from tests.support.in_process import task_of
from tests.support.processes import tiny


@pytest.mark.parametrize(("scale", "action"), [(True, 300), (False, 1)])
def test_one_deviation_is_half_the_range_unless_scaling_is_off(scale, action):
    (leaf,) = action_leaves(spaces.Box(100, 300, (1,)))
    head = ppo_heads.make_head(leaf, PpoConfig(scale_actions=scale))
    assert head.act(tf.zeros((1, 1)), tf.ones((1, 1)))[0].numpy() == action


@pytest.mark.parametrize(
    ("bound", "scale", "warns"),
    [(1000, True, True), (1000, False, False), (2, True, False), (np.inf, True, False)],
)
def test_very_wide_bounds_are_pointed_out(caplog, bound, scale, warns):
    leaves = action_leaves(spaces.Box(-bound, bound, (2,)))
    ppo_heads.point_out_wide_bounds(leaves, PpoConfig(scale_actions=scale))
    assert ("agent.scale_actions=false" in caplog.text) == warns


def test_a_checkpoint_is_refused_once_the_bounds_that_scaled_it_are_gone(tmp_path, monkeypatch):
    env = {"id": "tests.support.matching_envs:Matching-v0", "kwargs": {"action": "box"}}

    def saved(scale):
        task = task_of(tiny("ppo", env=env, agent__scale_actions=scale))
        return checkpoints.verify(
            state.save(tmp_path, task, registry.build(task), Progress(), 0, 0)
        )

    scaled = saved(True)
    unscaled = saved(False)
    monkeypatch.setitem(matching_envs.ACTION_SPACES, "box", spaces.Box(-np.inf, np.inf, (1,)))
    trainer = registry.build(task_of(tiny("ppo", env=env)))
    state.start_from(unscaled, trainer)
    with pytest.raises(ConfigError, match="no longer has those bounds"):
        state.start_from(scaled, trainer)
