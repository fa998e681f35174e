"""A native vector environment must give the rows that single environments would."""

import contextlib
import functools
import itertools
import threading

import gymnasium
import numpy as np
import pytest
from gymnasium.envs.registration import EnvSpec
from gymnasium.vector import SyncVectorEnv

from actors.env_batch import EnvBatch
from sluice_client.errors import DataError, SluiceError
from sluice_client.wire.layout import RowKind
from sluice_core.config import loader
from sluice_core.envs import environments
from sluice_core.envs.task import make_task
from sluice_core.processes.watchdog import Watchdog
from tests.support.processes import tiny
from tests.support.vector_envs import MODES, Walk, WalkVector

WALK = "tests.support.vector_envs:Walk-v0"
LISTED = {"cost": "sum", "arm/height": "min"}
RESET, STEP = RowKind.RESET, RowKind.STEP


def task_of(envs=3, **env):
    env = {"id": WALK, "vector": True, **env}
    return make_task(loader.load(tiny("dqn", env=env, actors__envs_per_actor=envs)))


class Collector:
    """Does as an actor does, and keeps each environment's rows and episodes."""

    def __init__(self, batch, actions):
        self.batch = batch
        self.rows = [[] for _ in batch.kinds]
        self.episodes = [[] for _ in batch.kinds]
        self.version = 0
        self.draw = functools.partial(np.random.default_rng(0).integers, actions)

    def collect(self, *grants):
        """Takes exactly each of these numbers of steps, with a new version of the policy."""
        for grant in grants:
            self.version += 1
            limit = self.batch.steps + grant
            while self.batch.steps < limit:
                self.call(limit - self.batch.steps)
            assert self.batch.steps == limit

    def call(self, max_steps=np.inf):
        batch = self.batch
        batch.columns["action"][:] = self.draw(size=len(batch.kinds))
        batch.columns["policy_version"][:] = self.version
        for episode in batch.step(batch.columns, max_steps):
            self.episodes[episode.env].append(episode)
        for index in np.flatnonzero(batch.kinds != RowKind.IDLE):
            row = {name: column[index].copy() for name, column in batch.columns.items()}
            row["inputs"] = [array[index].copy() for array in batch.observations]
            self.rows[index].append({"kind": batch.kinds[index], **row})

    def kinds(self, index):
        return [row["kind"] for row in self.rows[index]]


@contextlib.contextmanager
def collector(task, seed=0, stop=None, timeout_seconds=60):
    watchdog = Watchdog(timeout_seconds, lambda: None, stop, stop_seconds=0.2)
    seeds = np.random.SeedSequence(seed)
    with watchdog.running(), EnvBatch(task, seeds, "actor 7", watchdog) as batch:
        yield Collector(batch, task.action_space.n)


def assert_as_single(collected, **env):
    """Replays each environment's actions in a single `Walk` with the same seed and wrappers."""
    task = task_of(vector=False, **env)
    for rows, episodes in zip(collected.rows, collected.episodes, strict=True):
        results = []
        seed = int(rows[0]["inputs"][0].flat[0])
        has_ended = True
        with environments.make(task.env) as single:
            for row in rows:
                assert row["kind"] == (RESET if has_ended else STEP)
                if has_ended:
                    observation, _ = single.reset(seed=seed)
                    outcome = [0, False, False]
                    seed = None
                    rewards = []
                else:
                    observation, *outcome, info = single.step(row["action"])
                    rewards.append(outcome[0])
                assert [row["reward"], row["terminated"], row["truncated"]] == outcome
                for leaf, given in zip(task.observations, row["inputs"], strict=True):
                    np.testing.assert_array_equal(given, leaf.extract(observation))
                has_ended = outcome[1] or outcome[2]
                if has_ended:
                    results.append((sum(rewards), len(rewards), info["is_success"]))
        assert len(results) > 3
        assert [(e.total_reward, e.steps, e.metrics["success_rate"]) for e in episodes] == results


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("grants", [[90], [1] * 90, [7, 2, 4, 1] * 7], ids=["one", "tiny", "odd"])
@pytest.mark.parametrize("keys", [{}, {"frame_stack": 3, "action_mask": "legal"}], ids=str)
def test_each_environment_gives_the_rows_of_a_single_one(caplog, mode, grants, keys):
    with collector(task_of(kwargs={"mode": mode}, **keys)) as collected:
        collected.collect(*grants)
    assert_as_single(collected, **keys)
    assert not caplog.text


@pytest.mark.parametrize("mode", MODES)
def test_a_time_limit_truncates_as_in_a_single_environment(monkeypatch, caplog, mode):
    def make(num_envs):
        return SyncVectorEnv([Walk] * num_envs, autoreset_mode=mode)

    monkeypatch.setitem(gymnasium.registry, "Sync-v0", EnvSpec("Sync-v0", vector_entry_point=make))
    with collector(task_of(id="Sync-v0", max_episode_steps=3, frame_stack=2)) as collected:
        collected.collect(*[5] * 20)
    assert_as_single(collected, max_episode_steps=3, frame_stack=2)
    assert not caplog.text


@pytest.mark.parametrize(
    "env", [{"vector": False}, *({"kwargs": {"mode": mode}} for mode in MODES)], ids=str
)
def test_an_episodes_metrics_have_its_last_step_and_nothing_of_a_reset(env):
    with collector(task_of(info_metrics=LISTED, **env)) as collected:
        collected.collect(*[2] * 30)
    episodes = list(itertools.chain(*collected.episodes))
    assert len(episodes) > 12
    for episode in episodes:
        assert episode.metrics["info/cost"] == sum(range(episode.steps + 1))
        assert episode.metrics["info/arm/height"] == 10 - episode.steps


@pytest.mark.parametrize("mode", MODES)
def test_nested_actions_are_clipped_and_images_transformed_as_for_single_environments(mode):
    def rows_of(**env):
        env |= {"id": "tests.support.vector_envs:Painter-v0", "grayscale": True, "frame_stack": 2}
        env["resize"] = {"width": 4, "height": 2}
        task = make_task(loader.load(tiny("ppo", env=env)))
        actions = {"action/tens": np.array([1, 2]), "action/units": np.float32([[3], [99]])}
        rows = []
        with EnvBatch(task, np.random.SeedSequence(0), "actor 7", Watchdog(60, list)) as batch:
            for _ in range(6):
                batch.step(actions)
                rows.append([array.tolist() for array in (batch.kinds, *batch.observations)])
        return rows

    rows = rows_of(vector=True, kwargs={"mode": mode})
    assert rows == rows_of()
    assert np.shape(rows[2][1]) == (2, 2, 2, 4) and np.max(rows[2][1]) in (24, 25)


def test_a_held_step_keeps_the_version_of_the_policy_that_took_it():
    with collector(task_of(kwargs={"length": 9})) as collected:
        collected.collect(4, 5)
    versions = [[row["policy_version"] for row in rows[1:]] for rows in collected.rows]
    assert versions == [[1, 1, 2]] * 3
    assert collected.batch.steps == 9


def test_the_seed_decides_the_environments_and_they_differ():
    def streams(seed):
        with collector(task_of(), seed) as collected:
            collected.call()
        return collected.batch.observations[0][:, 0].tolist()

    assert streams(0) == streams(0)
    assert len({*streams(0), *streams(1)}) == 6


@pytest.mark.parametrize(("fault", "message"), [("raise", "fell over"), ("hang", "hung")])
def test_a_call_that_fails_is_left_out_and_the_vector_replaced(tmp_path, caplog, fault, message):
    kwargs = {"length": 3, "fault": fault, "once": str(tmp_path / "once")}
    task = task_of(kwargs=kwargs, info_metrics=LISTED)
    with collector(task, timeout_seconds=0.5) as collected:
        collected.collect(15)
    for index, rows in enumerate(collected.rows):
        assert collected.kinds(index) == [RESET, STEP, STEP, RESET, STEP, STEP, STEP]
        assert rows[0]["observation"][0] != rows[3]["observation"][0]  # It has a new seed.
        assert [(e.steps, e.metrics["info/cost"]) for e in collected.episodes[index]] == [(3, 6)]
    assert message in caplog.text and "The vector environment of actor 7" in caplog.text


@pytest.mark.parametrize("mode", MODES)
def test_a_value_that_is_not_finite_costs_only_its_own_row(tmp_path, caplog, mode):
    kwargs = {"mode": mode, "length": 4, "fault": "nan", "once": str(tmp_path / "once")}
    with collector(task_of(kwargs=kwargs)) as collected:
        collected.collect(*[1] * 24)
    assert collected.kinds(1)[:5] == [RESET, STEP, STEP, RESET, STEP]
    # Only where one environment can be reset alone do the others' episodes go on.
    after = STEP if mode == "Disabled" else RESET
    assert collected.kinds(2)[:5] == [RESET, STEP, STEP, STEP, after]
    assert all(np.isfinite(row["observation"]).all() for rows in collected.rows for row in rows)
    assert {episode.steps for episode in itertools.chain(*collected.episodes)} == {4}
    assert "Environment 1 of actor 7, at step 3" in caplog.text


@pytest.mark.parametrize("fault", ["raise", "nan"])
def test_a_fault_that_repeats_stops_the_actor_unless_episodes_finish(fault):
    with collector(task_of(kwargs={"length": 2, "fault": fault})) as collected:
        collected.collect(100)
    task = task_of(kwargs={"length": 9, "fault": fault})
    with pytest.raises(SluiceError, match="failed 6 times"), collector(task) as collected:
        collected.collect(100)


def test_a_stop_ends_a_call_that_hangs_and_no_other_is_made(caplog):
    stop = threading.Event()
    with collector(task_of(kwargs={"length": 9, "fault": "hang"}), stop=stop) as collected:
        collected.collect(6)
        stop.set()
        collected.call()
        collected.call()
    assert collected.kinds(0) == [RESET, STEP, STEP]
    assert caplog.text.count("held up the stop") == 1


@pytest.mark.parametrize(
    ("mode", "declared", "message"),
    [
        ("SameStep", "NextStep", "final_obs"),
        ("SameStep", "Disabled", "final_obs"),
        ("NextStep", "SameStep", "without its last observation"),
        ("Disabled", "NextStep", "was not a reset"),
    ],
)
def test_a_wrongly_declared_mode_is_an_error(mode, declared, message):
    task = task_of(kwargs={"mode": mode, "declared": declared})
    with pytest.raises(DataError, match=message), collector(task) as collected:
        collected.collect(50)


def test_a_vector_that_ignores_the_reset_mask_is_warned_of(caplog):
    with collector(task_of(kwargs={"mode": "NextStep", "declared": "Disabled"})) as collected:
        collected.collect(20)
    assert caplog.text.count("make it obey the mask") == 1


def test_a_vector_that_ignores_its_time_limit_is_an_error(monkeypatch):
    spec = EnvSpec(
        "Deaf-v0", vector_entry_point=lambda num_envs, max_episode_steps: WalkVector(num_envs)
    )
    monkeypatch.setitem(gymnasium.registry, "Deaf-v0", spec)
    task = task_of(id="Deaf-v0", max_episode_steps=2)
    with pytest.raises(DataError, match="did not truncate"), collector(task) as collected:
        collected.collect(50)


def test_cartpoles_vector_takes_a_time_limit_and_vector_wrappers():
    wrappers = [{"name": "ClipReward", "kwargs": {"max_reward": 0.5}}]
    with collector(task_of(id="CartPole-v1", max_episode_steps=4, wrappers=wrappers)) as collected:
        collected.collect(24)
    assert [(e.total_reward, e.steps) for e in collected.episodes[0]] == [(2, 4)] * 2


def test_atari_gives_the_same_frames_in_both_of_its_modes(caplog):
    def rows_in(mode):
        kwargs = {"autoreset_mode": mode, "stack_num": 1, "episodic_life": True}
        task = task_of(id="ALE/Breakout-v5", kwargs=kwargs, max_episode_steps=25, frame_stack=2)
        with collector(task) as collected:
            collected.draw = lambda size: np.ones(size)  # FIRE, which serves the ball.
            collected.collect(*[5] * 100)
        rows = [row for rows in collected.rows for row in rows[:150]]
        assert any(row["terminated"] for row in rows) and any(row["truncated"] for row in rows)
        assert max(episode.steps for episode in itertools.chain(*collected.episodes)) == 25
        return [(row["kind"], row["terminated"], hash(row["inputs"][0].tobytes())) for row in rows]

    assert rows_in("NextStep") == rows_in("SameStep")
    assert not caplog.text
