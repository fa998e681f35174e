"""Saving and choosing checkpoints, and the configs under which a run may start from one."""

import msgspec
import numpy as np
import pytest

from sluice_client.errors import ConfigError, DataError
from sluice_core.config import loader
from sluice_core.envs.task import make_task
from sluice_core.resuming import check_policy_fits, starting_points
from sluice_core.runs import checkpoints


def task_with(env=(), agent=(), learner=()):
    values = {
        "env": {"id": "tests.toy_envs:Counting-v0", **dict(env)},
        "agent": {"type": "sac", **dict(agent)},
        "learner": dict(learner),
    }
    return make_task(loader.load(values))


@pytest.fixture(scope="module")
def task():
    return task_with(learner={"keep_checkpoints": 2})


def save(run_dir, task, env_steps):
    run_dir.mkdir(exist_ok=True)
    state = {"env_steps": env_steps, "layout": msgspec.to_builtins(task.layout)}
    return checkpoints.save(run_dir, task.config, state, {"w": np.arange(3)}, b"model")


def damage(checkpoint_path):
    (checkpoint_path / checkpoints.ARRAYS).write_bytes(b"")


def test_the_last_ones_saved_are_kept_whatever_their_steps(run_dir, task):
    for env_steps in (300, 200, 100):
        save(run_dir, task, env_steps)
    names = [path.name for path in checkpoints.paths(run_dir)]
    assert names == ["000001-step-200", "000002-step-100"]
    latest = checkpoints.latest(run_dir)
    assert latest.state["env_steps"] == 100
    assert latest.config() == task.config
    assert latest.policy() == b"model"
    assert latest.arrays()["w"].tolist() == [0, 1, 2]


def test_checkpoints_are_listed_by_number_and_other_folders_are_not(run_dir):
    for name in ("1000000-step-2", "999999-step-1", "best", "000001-step-1.old"):
        (run_dir / checkpoints.FOLDER / name).mkdir(parents=True)
    assert [path.name for path in checkpoints.paths(run_dir)] == ["999999-step-1", "1000000-step-2"]


def test_a_damaged_checkpoint_is_passed_over_and_then_set_aside(run_dir, task):
    sound = save(run_dir, task, 100)
    damage(save(run_dir, task, 200))
    latest = checkpoints.latest(run_dir)
    assert latest.path == sound
    checkpoints.set_aside_after(run_dir, latest)
    assert checkpoints.paths(run_dir) == [sound]
    assert list(run_dir.glob("checkpoints/damaged/000001-step-200.*"))


def test_a_run_whose_checkpoints_are_all_damaged_does_not_start_over(run_dir, task):
    assert checkpoints.latest(run_dir) is None
    damage(save(run_dir, task, 100))
    with pytest.raises(DataError, match="Every checkpoint"):
        checkpoints.latest(run_dir)


def test_a_checkpoint_is_chosen_by_step_name_or_path(run_dir, task):
    older = save(run_dir, task, 1000)
    newer = save(run_dir, task, 10_000)
    for which in ("1000", "1_000", older.name, f"{older.name}/", str(older)):
        assert checkpoints.choose(run_dir, which).path == older
    assert checkpoints.choose(run_dir, "latest").path == newer
    with pytest.raises(ConfigError, match="steps are 1000, 10000; best exists only with"):
        checkpoints.choose(run_dir, "best")


def test_of_two_best_checkpoints_the_later_is_chosen(run_dir, task):
    saved = [save(run_dir, task, env_steps) for env_steps in (100, 200)]
    best = run_dir / checkpoints.FOLDER / checkpoints.BEST
    best.mkdir()
    for path in saved:
        path.rename(best / path.name)
    assert checkpoints.choose(run_dir, "best").state["env_steps"] == 200
    assert checkpoints.choose(run_dir, "100").state["env_steps"] == 100


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"env": {"kwargs": {"length": 9}}}, "env.kwargs is .* was saved with {}"),
        ({"env": {"frame_stack": 2}}, "env.frame_stack is 2"),
        ({"agent": {"hidden_sizes": [8]}}, r"agent.hidden_sizes is \[8\]"),
        ({"agent": {"type": "ppo"}}, 'agent.type is "ppo"'),
    ],
)
def test_a_resume_refuses_a_change_that_saved_data_depends_on(run_dir, task, change, message):
    save(run_dir, task, 100)
    with pytest.raises(ConfigError, match=message):
        starting_points(run_dir, task_with(**change))


def test_a_resume_takes_a_new_learning_rate_and_ignores_init_from(run_dir, task):
    saved = save(run_dir, task, 100)
    changed = task_with(agent={"learning_rate": 0.1}, learner={"init_from": "nowhere"})
    assert starting_points(run_dir, changed) == (checkpoints.verify(saved), None)


def test_a_new_run_starts_from_another_runs_weights_if_its_networks_match(tmp_path, run_dir, task):
    older = save(run_dir, task, 100)
    newer = save(run_dir, task, 200)
    for named, wanted in [(run_dir, newer), (older, older)]:
        new_task = task_with(env={"kwargs": {"length": 9}}, learner={"init_from": str(named)})
        assert starting_points(tmp_path / "new", new_task) == (None, checkpoints.verify(wanted))
    narrower = task_with(agent={"hidden_sizes": [8]}, learner={"init_from": str(run_dir)})
    with pytest.raises(ConfigError, match="Use the same network"):
        starting_points(tmp_path / "new", narrower)


def test_a_policy_does_not_fit_an_environment_with_other_spaces(run_dir, task):
    checkpoint = checkpoints.verify(save(run_dir, task, 100))
    with pytest.raises(ConfigError, match="does not suit the saved policy"):
        check_policy_fits(checkpoint, task_with(env={"id": "tests.toy_envs:ShortOrLong-v0"}))


@pytest.mark.parametrize("which", ["latest", "best"])
def test_a_folder_of_seeds_points_to_one_of_its_runs(tmp_path, which):
    (tmp_path / "seed-3").mkdir()
    (tmp_path / "seed-3" / "resolved_config.yaml").touch()
    with pytest.raises(ConfigError, match=r"a run for each seed. Give one, such as .*seed-3"):
        checkpoints.choose(tmp_path, which)


def test_a_path_under_an_unknown_users_home_is_refused_like_any_missing_one(run_dir):
    with pytest.raises(ConfigError, match="is not a checkpoint"):
        checkpoints.choose(run_dir, "~nosuchuser/checkpoint")
    with pytest.raises(ConfigError, match="nosuchuser"):
        loader.load("~nosuchuser/config.yaml")
