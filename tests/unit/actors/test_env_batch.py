import contextlib
import threading

import numpy as np
import pytest

from actors.env_batch import EnvBatch
from sluice_client.errors import SluiceError
from sluice_client.wire.layout import RowKind
from sluice_core.config import loader
from sluice_core.envs.task import make_task
from sluice_core.processes.watchdog import Watchdog
from tests.support.processes import tiny

ACTIONS = {"action": np.zeros((2, 2), np.float32)}


@contextlib.contextmanager
def batch(stop=None, **kwargs):
    task = make_task(loader.load(tiny("ppo", env__kwargs=kwargs)))
    watchdog = Watchdog(1.0, lambda: None, stop, stop_seconds=0.5)
    with watchdog.running(), EnvBatch(task, np.random.SeedSequence(0), "actor 7", watchdog) as envs:
        yield envs


def test_a_reset_is_a_row_of_its_own_and_not_a_step():
    episodes = []
    kinds = []
    phases = []
    with batch(length=2) as envs:
        for _ in range(4):
            episodes.append(envs.step(ACTIONS))
            kinds.append(envs.kinds[0])
            phases.append(envs.observations[0][0, 2])
    assert kinds == [RowKind.RESET, RowKind.STEP, RowKind.STEP, RowKind.RESET]
    assert phases == [0, 1, 2, 0]
    assert [(e.env, e.total_reward, e.steps) for e in episodes[2]] == [(0, 2, 2), (1, 2, 2)]
    assert envs.steps == 4


@pytest.mark.parametrize("truncate", [False, True])
def test_each_episode_is_reported_with_its_own_totals_however_it_ends(truncate):
    episodes = []
    with batch(length=2, truncate=truncate) as envs:
        for _ in range(6):
            episodes += envs.step(ACTIONS)
    assert [(e.env, e.total_reward, e.steps) for e in episodes] == [(0, 2, 2), (1, 2, 2)] * 2


def test_environments_are_seeded_differently_from_each_other_and_alike_in_every_run():
    runs = []
    for _ in range(2):
        with batch() as envs:
            envs.step(ACTIONS)
        runs.append(envs.observations[0][:, 0].tolist())
    assert runs[0] == runs[1]
    assert runs[0][0] != runs[0][1]


def test_float64_observations_of_a_float32_space_are_converted():
    with batch() as envs:
        envs.step(ACTIONS)
        envs.step({"action": ACTIONS["action"] + 0.25})
    assert envs.observations[0].dtype == np.float32
    assert envs.observations[0][0, 1:].tolist() == [1, 1, 0.25]


def test_a_grant_smaller_than_the_batch_is_met_exactly_and_shared_in_turn():
    with batch(length=99) as envs:
        envs.step(ACTIONS)
        for _ in range(6):
            envs.step(ACTIONS, max_steps=1)
    assert envs.steps == 6
    assert envs.observations[0][:, 1].tolist() == [3, 3]


@pytest.mark.filterwarnings("ignore:overflow")
@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("nan_observation", "observation is not finite"),
        ("too_large_observation", "observation is not finite"),
        ("infinite_reward", "reward is not finite"),
        ("raise", "the simulator fell over"),
        ("hang", "hung"),
    ],
)
def test_a_faulty_call_is_named_and_left_out_and_its_environment_replaced(
    tmp_path, caplog, fault, message
):
    kinds = []
    with batch(length=99, fault=fault, fault_at=2, once=str(tmp_path / "once")) as envs:
        for _ in range(5):
            envs.step(ACTIONS)
            kinds.append(envs.kinds.tolist())
            assert all(np.isfinite(column).all() for column in envs.columns.values())
    first, second = zip(*kinds, strict=True)
    assert first == (RowKind.RESET, RowKind.STEP, RowKind.IDLE, RowKind.RESET, RowKind.STEP)
    assert second == (RowKind.RESET, *[RowKind.STEP] * 4)
    assert message in caplog.text and "Environment 0 of actor 7, at step 2" in caplog.text


def test_a_fault_that_repeats_stops_the_actor_and_shows_its_traceback_once(caplog):
    with (
        pytest.raises(SluiceError, match="failed 6 times"),
        batch(fault="raise", fault_at=1) as envs,
    ):
        for _ in range(100):
            envs.step(ACTIONS)
    assert caplog.text.count("Traceback") == 1


def test_faults_do_not_add_up_while_episodes_finish_between_them(caplog):
    with batch(length=1, fault="raise", fault_at=2) as envs:
        for _ in range(4 * 8):  # A reset, a whole episode, a reset and a fault.
            envs.step(ACTIONS)
    assert "(fault 16)" in caplog.text


def test_an_observation_of_the_wrong_shape_names_the_field_and_both_shapes():
    expected = r"observation has shape \(3,\), but its space has \(4,\)"
    with pytest.raises(SluiceError, match=expected), batch(fault="wrong_shape", fault_at=1) as envs:
        envs.step(ACTIONS)
        envs.step(ACTIONS)


def test_a_stop_ends_a_call_that_hangs_and_no_other_environment_is_called(caplog):
    stop = threading.Event()
    with batch(stop, fault="hang", fault_at=1) as envs:
        actions = np.zeros((2, 2), np.float32)
        envs.step({"action": actions})
        stop.set()
        envs.step({"action": actions})
    assert envs.steps == 0
    assert caplog.text.count("held up the stop") == 1
    assert "hung" not in caplog.text
