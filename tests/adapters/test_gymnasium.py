"""The Gymnasium adapter with the current Gymnasium. The main suite has its other tests."""

import functools

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv

from sluice_client.adapters.gymnasium import Recorder, VectorRecorder
from tests.adapters.test_imports import frameworks_loaded_by
from tests.support.recorded_envs import read_queue, recorded_and_expected
from tests.support.server_command import Server

VECTORS = {"sync": SyncVectorEnv, "async": functools.partial(AsyncVectorEnv, context="spawn")}


@pytest.fixture(scope="module")
def address():
    names = ["cartpoles", *(f"{kind}-{mode.name}" for kind in VECTORS for mode in AutoresetMode)]
    queue = {"queue": True, "capacity_steps": 1000, "sequence_length": 3}
    with Server(**dict.fromkeys(names, queue)) as server:
        yield server.address


@pytest.mark.parametrize("mode", AutoresetMode)
@pytest.mark.parametrize("kind", VECTORS)
def test_a_vector_is_recorded_as_if_each_environment_ran_alone(address, kind, mode):
    recorded, expected = recorded_and_expected(address, f"{kind}-{mode.name}", mode, VECTORS[kind])
    assert recorded == expected


def test_a_natively_vectorized_environment_is_recorded(address):
    vector = gymnasium.make_vec("CartPole-v1", 4, vectorization_mode="vector_entry_point")
    expected = []
    with VectorRecorder(vector, address, buffer="cartpoles") as envs:
        before, _ = envs.reset(seed=0)
        is_step = np.ones(4, bool)
        for _ in range(50):
            after, _, terminated, truncated, _ = envs.step(np.ones(4, int))
            expected += np.column_stack([before, after, terminated])[is_step].tolist()
            before = after
            is_step = ~(terminated | truncated)
    data = read_queue(address, "cartpoles", len(expected)).data
    found = np.column_stack([data["observation"], data["next_observation"], data["discount"] == 0])
    assert sorted(found.tolist()) == sorted(expected) and data["terminated"].any()


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_recorder_passes_gymnasiums_own_checks(address):
    with Recorder(gymnasium.make("Pendulum-v1"), address) as env:
        check_env(env, skip_render_check=True, skip_close_check=True)
        assert env.spec.id == "Pendulum-v1"


def test_a_process_that_only_reads_transitions_loads_no_gymnasium():
    code = "from sluice_client.adapters.gymnasium import TransitionReader"
    assert not frameworks_loaded_by(code)
