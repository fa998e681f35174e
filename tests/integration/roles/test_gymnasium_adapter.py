"""Sluice's own actors and learner, each with a user of the Gymnasium adapter on the other side."""

import gymnasium
import numpy as np
import pytest

from sluice import ReplayServer
from sluice_client.adapters.gymnasium import Recorder, TransitionReader, VectorRecorder
from tests.support import processes
from tests.support.processes import config_flag, role, tiny

COUNTING = "tests.toy_envs:Counting-v0"


def assert_are_stacked_steps_of_counting(data):
    """`Counting` observes [its id, its steps, the episode's steps, the last action]."""
    step = data["observation"][:, -1, 2]
    next_step = np.minimum(step + 2, 3)
    assert set(step.tolist()) == {0, 1, 2}
    for name, newest in (("observation", step), ("next_observation", next_step)):
        assert (data[name][:, :, 2] == np.maximum(newest[:, None] + [-2, -1, 0], 0)).all()
        assert (data[name][:, :, 0] == data["observation"][:, :1, 0]).all()
    assert (data["reward"] == np.where(step == 2, 1, 1.5)).all()
    assert (data["discount"] == 0.5 ** (next_step - step)).all()  # Its episodes are truncated.
    frame_after_action = np.where(step == 2, 2, 1)
    seen_actions = data["next_observation"][np.arange(len(step)), frame_after_action, 3]
    assert (seen_actions == data["action"][:, 0]).all()


def await_learner(address, condition, what):
    def holds():
        _, state = processes.states(address)
        return state is not None and condition(state)

    processes.until(holds, f"the learner {what}")


def record_120_steps(envs):
    """Every fourth call to each of the two environments is a reset."""
    for _ in range(80):
        envs.step(envs.action_space.sample())
    envs.flush()


def test_a_recorder_feeds_the_learner_and_then_the_actors_feed_a_reader(tmp_path, run_dir):
    config = tiny("sac", env__frame_stack=3, env__kwargs={"truncate": True}, agent__n_step=2)
    with ReplayServer(config) as server:
        address = server.address
        client = config_flag(tmp_path, config), f"--server_address={address}"
        with role("learner", *client, f"--run_dir={run_dir}") as learner:
            vector = gymnasium.make_vec(COUNTING, 2, truncate=True, disable_env_checker=True)
            with VectorRecorder(vector, address) as envs:
                envs.reset(seed=0)
                envs.flush()
                await_learner(address, lambda state: state.grants, "to see the recorder")
                for steps in (120, 240):  # The first ones are the warm-up, and earn no updates.
                    record_120_steps(envs)
                    processes.await_steps(address, steps)
                await_learner(address, lambda state: state.updates >= 12, "to train")
                await_learner(address, lambda state: state.mean_return == 3, "to get the returns")
            recorded_ids = {env.unwrapped.stream for env in envs.unwrapped.envs}
            with role("actors", *client) as actors:
                learner.succeeds()
                actors.succeeds()
        with TransitionReader(address, batch_size=5000, n_step=2, gamma=0.5) as reader:
            data = reader.sample().data
    assert_are_stacked_steps_of_counting(data)
    assert set(data["observation"][:, 0, 0].tolist()) - recorded_ids


def test_a_ppo_server_refuses_a_recorder_and_says_why():
    with ReplayServer(tiny("ppo")) as server, pytest.raises(ValueError, match="Use SAC or DQN"):
        Recorder(gymnasium.make(COUNTING), server.address)
