import pytest
from hypothesis import given
from hypothesis import strategies as st

from learner.progress import curriculum, curve
from learner.progress.cohorts import Cohort
from learner.progress.counters import Progress
from sluice_core.config import loader


def cohort(episodes, mean_return=0.0, stage=0):
    return Cohort(number=0, episodes=episodes, mean_return=mean_return, stage=stage)


def config_with(*stages, **learner):
    parameters = {"gravity": {"type": "constant", "value": 1}}
    randomize = {
        "parameters": parameters,
        "curriculum": [{"parameters": parameters, **stage} for stage in stages],
    }
    return loader.load(
        {
            "env": {"id": "CartPole-v1", "randomize": randomize},
            "agent": {"type": "dqn"},
            "learner": {"max_steps": 1000, **learner},
        }
    )


def test_the_curve_has_no_value_at_first_and_then_weighs_cohorts_by_their_episodes():
    progress = Progress()
    assert curve.mean_return(progress) is None
    curve.add(progress, cohort(1, mean_return=10))
    curve.add(progress, cohort(3, mean_return=2))
    assert curve.mean_return(progress) == 4


@given(st.lists(st.integers(1, 25), min_size=1, max_size=20))
def test_the_curve_keeps_the_fewest_of_the_latest_cohorts_that_have_20_episodes(sizes):
    progress = Progress()
    for size in sizes:
        curve.add(progress, cohort(size))
    kept = [cohort.episodes for cohort in progress.cohorts]
    assert kept == sizes[-len(kept) :]
    assert sum(kept) >= 20 or kept == sizes
    assert sum(kept[1:]) < 20


@pytest.mark.parametrize(
    ("cohorts", "stage"),
    [
        ([cohort(20, mean_return=5, stage=1)], 2),
        ([cohort(20, mean_return=4.9, stage=1)], 1),
        ([cohort(19, mean_return=9, stage=1)], 1),
        ([cohort(4, mean_return=9, stage=0), cohort(19, mean_return=9, stage=1)], 1),
    ],
)
def test_a_stage_opens_at_its_return_on_20_episodes_of_the_stage_before(cohorts, stage):
    progress = Progress(stage=1, cohorts=cohorts)
    curriculum.advance(progress, config_with({"at_return": 1}, {"at_return": 5}, {"at_return": 5}))
    assert progress.stage == stage


@pytest.mark.parametrize(("env_steps", "stage"), [(249, 0), (250, 1), (600, 2), (1000, 2)])
def test_stages_open_in_turn_at_their_share_of_the_run(env_steps, stage):
    stages = [{"at_progress": 0.25}, {"at_progress": 0.5}, {"at_return": 5}, {"at_progress": 0.9}]
    progress = Progress(env_steps=env_steps)
    curriculum.advance(progress, config_with(*stages))
    assert progress.stage == stage


@pytest.mark.parametrize(
    ("env_steps", "updates", "position", "remaining"),
    [(0, 0, 0, 1), (0, 500, 500, 0.75), (500, 1200, 1500, 0.25), (1010, 1500, 2010, 0)],
)
def test_an_offline_update_counts_as_a_step_of_the_run(env_steps, updates, position, remaining):
    config = config_with(offline_updates=1000)
    progress = Progress(env_steps=env_steps, updates=updates)
    assert progress.position(config) == position
    assert progress.remaining(config) == remaining
