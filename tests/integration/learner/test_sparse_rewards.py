"""Hindsight and demonstrations solve tasks that the same agents fail at without them."""

import threading

import msgspec
import pytest

from sluice.commands import import_replay
from sluice_core.config import loader
from sluice_core.evaluation import episodes
from tests.support.datasets import run_command
from tests.support.in_process import task_of, train
from tests.support.processes import config_flag, tiny
from tests.support.sparse_envs import BIT_FLIP, BITS, CODE, SAFE, save_episodes

DEMOS = {"replay__buffers": {"demos": {}}, "replay__demonstrations": {"buffer": "demos"}}


def quick_dqn(env, **changes):
    """A config that makes a few thousand small updates in seconds."""
    usual = {
        "agent__hidden_sizes": [64],
        "agent__batch_size": 64,
        "agent__learning_rate": 3e-3,
        "agent__gamma": 0.9,
        "agent__tau": 0.05,
        "agent__steps_per_update": 2,
        "agent__updates_per_publish": 100,
        "learner__compile": True,
        "learner__log_interval": 1000,
    }
    return tiny("dqn", env=env, **usual | changes)


def import_demonstrations(run_dir, config, dataset):
    flags = config_flag(run_dir.parent, config), f"--run_dir={run_dir}", f"--dataset={dataset}"
    run_command(import_replay, *flags, "--buffer=demos")


def mean_return(config, checkpoint):
    task = task_of(config)
    policy = task.make_policy(checkpoint.policy())
    return episodes.play(task, policy, 50, threading.Event())["mean_return"]


@pytest.mark.parametrize(("hindsight", "least", "most"), [({}, -30, 0), (None, -50, -40)])
@pytest.mark.long
def test_the_presets_sac_reaches_goals_only_with_hindsight(run_dir, hindsight, least, most):
    config = msgspec.to_builtins(loader.load("sac_hindsight"))
    config["replay"]["hindsight"] = hindsight
    config["actors"]["count"] = 1
    config["learner"] |= {"max_steps": 4000, "eval_interval": 0}
    assert least <= mean_return(config, train(run_dir, config)) <= most


@pytest.mark.parametrize("has_demonstrations", [True, False])
def test_dqn_opens_a_safe_only_with_demonstrations(tmp_path, run_dir, has_demonstrations):
    changes = DEMOS if has_demonstrations else {}
    config = quick_dqn(SAFE, agent__n_step=1, learner__max_steps=2000, **changes)
    if has_demonstrations:
        dataset = save_episodes(tmp_path / "one.npz", SAFE, 1, act=CODE.__getitem__)
        import_demonstrations(run_dir, config, dataset)
    assert mean_return(config, train(run_dir, config)) == has_demonstrations


def test_dqn_learns_offline_from_random_demonstrations_by_hindsight_and_resumes(tmp_path, run_dir):
    config = quick_dqn(
        BIT_FLIP,
        **DEMOS,
        agent__n_step=2,
        replay__hindsight={},
        replay__prioritized=True,
        learner__offline_updates=1500,
        learner__max_steps=0,
    )
    import_demonstrations(run_dir, config, save_episodes(tmp_path / "random.npz", BIT_FLIP, 500))
    # The best policy gets -4 on average, and one that never makes the goal -10.
    assert mean_return(config, train(run_dir, config)) > -0.75 * BITS

    config["learner"]["max_steps"] = 700
    resumed = train(run_dir, config)
    assert resumed.state["updates"] > 1600
    assert mean_return(config, resumed) > -0.75 * BITS
