"""The Gymnasium adapter's recorders and its reader of transitions, on a real server."""

import contextlib

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.utils.env_checker import data_equivalence
from gymnasium.vector import AutoresetMode, SyncVectorEnv

from sluice_client import Buffer, FrameStack, Hindsight, Writer
from sluice_client.adapters.gymnasium import Recorder, TransitionReader, VectorRecorder
from tests.support.recorded_envs import (
    Scripted,
    ScriptedGoals,
    as_tuples,
    expected_transitions,
    read_queue,
    recorded_and_expected,
    scripted_makers,
)
from tests.support.server_command import Server

QUEUES = [f"queue{number}" for number in range(18)]


@pytest.fixture(scope="module")
def address():
    queue = {"queue": True, "capacity_steps": 1000, "sequence_length": 3}
    small = {"queue": True, "capacity_steps": 8, "sequence_length": 1}
    ranked = {"prioritized": True, "priority_exponent": 1, "capacity_steps": 1000}
    goals = {"max_episode_steps": 3, "capacity_steps": 1000}
    queues = dict.fromkeys(QUEUES, queue)
    with Server(small=small, ranked=ranked, goals=goals, **queues) as server:
        yield server.address


@pytest.fixture(scope="module")
def unused_queues():
    return iter(QUEUES)


@pytest.fixture
def queue(unused_queues):
    return next(unused_queues)


def test_a_goal_environments_transitions_get_stacks_and_final_goals(address):
    env = ScriptedGoals([(3, False)])
    with Recorder(env, address, buffer="goals") as recorder:
        for steps in (3, 2):
            recorder.reset()
            for _ in range(steps):
                recorder.step(0)
    transforms = [FrameStack(2), Hindsight(env.compute_reward, strategy="final", share=1)]
    with TransitionReader(address, buffer="goals", batch_size=99, transforms=transforms) as reader:
        data = reader.sample().data
    stacks = data["next_observation"]["achieved_goal"][..., 0]
    found = np.column_stack([stacks, data["reward"]])
    assert np.unique(found, axis=0).tolist() == [[0, 1, -1], [1, 2, -1], [2, 3, 0]]
    assert (data["observation"]["desired_goal"] == 3).all()


def test_transitions_stop_at_a_termination_a_time_limit_and_a_reset(address, queue):
    script = [(3, True), (9, True), (2, False)]
    with Recorder(Scripted(script, reuses_array=True), address, buffer=queue) as env:
        for actions in ([10, 20, 30], [40], [50, 60]):
            env.reset()
            for action in actions:
                env.step(action)
    batch = read_queue(address, queue, count=6, n_step=2)
    assert as_tuples(batch) == [
        (0, 10, 1 + 2 / 2, 0.25, 2),
        (1, 20, 2 + 3 / 2, 0, 3),
        (2, 30, 3, 0, 3),
        (4, 40, 5, 0.5, 5),
        (6, 50, 7 + 8 / 2, 0.25, 8),
        (7, 60, 8, 0.5, 8),
    ]
    assert batch.data["terminated"].tolist() == [False, True, True, False, False, False]
    assert batch.last.tolist() == [False, True, True, False, True, True]
    assert batch.mask.all() and batch.weight.tolist() == [1] * 6


@pytest.mark.parametrize("mode", AutoresetMode)
def test_a_vector_is_recorded_as_if_each_environment_ran_alone(address, queue, mode):
    recorded, expected = recorded_and_expected(address, queue, mode)
    assert recorded == expected


@pytest.mark.parametrize("mode", [AutoresetMode.NEXT_STEP, AutoresetMode.DISABLED])
def test_a_vector_may_reuse_its_arrays(address, queue, mode):
    recorded, expected = recorded_and_expected(address, queue, mode, reuses_array=True)
    assert recorded == expected


def test_a_vector_keeps_its_mode_when_another_of_the_same_class_is_made(address, queue):
    def vector(makers, **options):
        envs = SyncVectorEnv(makers, **options)
        SyncVectorEnv(makers, autoreset_mode=AutoresetMode.NEXT_STEP)
        return envs

    recorded, expected = recorded_and_expected(address, queue, AutoresetMode.SAME_STEP, vector)
    assert recorded == expected


def test_a_single_environment_may_reset_itself(address, queue):
    inner = Scripted([(2, True), (3, False)])
    with Recorder(gymnasium.wrappers.Autoreset(inner), address, buffer=queue) as env:
        env.reset()
        for action in range(12):
            env.step(action)
    expected = expected_transitions(inner.episodes, n_step=2)
    assert as_tuples(read_queue(address, queue, len(expected), n_step=2)) == expected


class Nested(gymnasium.Env):
    """Observes samples of a nested space, and is truncated at every step."""

    def __init__(self):
        image = spaces.Box(0, 255, (2, 2), np.uint8)
        pair = spaces.Tuple([spaces.Discrete(50, start=-9), spaces.MultiBinary(8)])
        self.observation_space = spaces.Dict({"a/b": image, "pair": pair}, seed=0)
        self.action_space = spaces.Dict(keys=spaces.MultiDiscrete([9, 9]), turn=spaces.Box(-1, 1))

    def reset(self, *, seed=None, options=None):
        return self.observation_space.sample(), {}

    def step(self, action):
        return self.observation_space.sample(), np.float64(1), False, True, {}


def test_nested_spaces_come_back_in_their_dicts_and_tuples(address, queue):
    vector = SyncVectorEnv([Nested], autoreset_mode=AutoresetMode.SAME_STEP)
    with VectorRecorder(vector, address, buffer=queue) as envs:
        observations, _ = envs.reset()
        actions = envs.action_space.sample()
        *_, infos = envs.step(actions)
    data = read_queue(address, queue, count=1).data
    assert data_equivalence(data["observation"], observations)
    assert data_equivalence(data["action"], actions)
    final = infos["final_obs"][0]
    assert data["next_observation"]["pair"][0] == [final["pair"][0]]
    assert (data["next_observation"]["a/b"][0] == final["a/b"]).all()


def test_a_reward_that_is_not_finite_costs_only_the_transitions_that_touch_its_row(address, queue):
    inner = gymnasium.wrappers.TransformReward(
        Scripted([(4, True)]), lambda reward: np.nan if reward == 2 else reward
    )
    with Recorder(inner, address, buffer=queue) as env:
        env.reset()
        for action in range(4):
            env.step(action)
        with pytest.raises(ValueError, match="reward is not finite"):
            env.flush()
    assert as_tuples(read_queue(address, queue, count=2)) == [(0, 0, 1, 0.5, 1), (3, 3, 4, 0, 4)]


def test_a_time_out_between_an_episodes_end_and_its_reset_loses_no_row(address):
    inner = Scripted([(1, False)])
    vector = SyncVectorEnv([lambda: inner], autoreset_mode=AutoresetMode.SAME_STEP)
    envs = VectorRecorder(vector, address, buffer="small", flush_interval=1, timeout_seconds=2)
    envs.reset()
    with pytest.raises(TimeoutError):
        for _ in range(100_000):
            envs.step(np.array([7]))
    with pytest.raises(TimeoutError):
        envs.step(np.array([8]))
    expected = expected_transitions(inner.episodes, n_step=1)
    assert as_tuples(read_queue(address, "small", len(expected))) == expected
    with contextlib.suppress(TimeoutError):  # A busy machine may take longer.
        envs.close()


def test_a_reader_that_closes_amid_an_episodes_last_transitions_loses_none(address, queue):
    inner = Scripted([(5, True)])
    with Recorder(inner, address, buffer=queue) as env:
        env.reset()
        for action in range(5):
            env.step(action)
    expected = expected_transitions(inner.episodes, n_step=3)
    assert as_tuples(read_queue(address, queue, count=3, n_step=3)) == expected[:3]
    # One row completes the last three, so they go back together.
    assert as_tuples(read_queue(address, queue, count=3, n_step=3)) == expected[2:]


def test_transitions_take_priorities(address):
    with VectorRecorder(SyncVectorEnv(scripted_makers()), address, buffer="ranked") as envs:
        envs.reset()
        envs.step(np.arange(3))
    with TransitionReader(address, buffer="ranked", batch_size=300) as reader:
        batch = reader.sample()
        reader.update_priorities(batch.key, batch.data["action"] == 2)
    with TransitionReader(address, buffer="ranked", batch_size=50) as reader:
        assert set(reader.sample().data["action"].tolist()) == {2}


def test_an_n_step_beyond_the_buffers_sequences_names_the_key(address):
    problem = r"n_step \(3\) is larger .* replay.buffers.ranked.sequence_length \(2\)"
    with pytest.raises(ValueError, match=problem):
        TransitionReader(address, buffer="ranked", batch_size=1, n_step=3)


@pytest.mark.parametrize("bad", [{"gamma": 1.1}, {"gamma": np.nan}, {"gamma": "1"}, {"n_step": 0}])
def test_a_bad_argument_is_named(address, bad):
    with pytest.raises(ValueError, match=f"{next(iter(bad))} must be"):
        TransitionReader(address, batch_size=1, **bad)


def test_each_recorder_points_to_the_other(address):
    with pytest.raises(ValueError, match="use VectorRecorder"):
        Recorder(SyncVectorEnv(scripted_makers()), address)
    with pytest.raises(ValueError, match="use Recorder"):
        VectorRecorder(Nested(), address)


def test_a_buffer_of_a_writers_rows_is_refused_by_both_sides(address, queue):
    with Writer(address, buffer=queue) as writer:
        writer.add({"x": 1})
    with pytest.raises(ValueError, match=r"nest rows in the buffer\. Use another buffer"):
        Recorder(Nested(), address, buffer=queue)
    with pytest.raises(ValueError, match="Read this buffer with a Reader"):
        TransitionReader(address, buffer=queue, batch_size=1)


def test_other_spaces_are_refused_before_the_first_reset(address, queue):
    with Recorder(Scripted([(2, True)]), address, buffer=queue) as env:
        env.reset()
    with pytest.raises(ValueError, match=r"observation is float32 of shape \(4,\) here"):
        Recorder(gymnasium.make("CartPole-v1"), address, buffer=queue)


def test_a_closed_recorder_takes_no_step(address, queue):
    inner = Scripted([(9, True)])
    env = Recorder(inner, address, buffer=queue)
    env.reset()
    env.step(0)
    env.close()
    with pytest.raises(ValueError, match="closed"):
        env.step(1)
    with Buffer(address, name=queue) as buffer:
        assert len(inner.episodes[0]) == 1 and len(buffer) > 0
