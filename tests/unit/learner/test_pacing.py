import math
from random import Random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from learner.loops.pacing import Pace
from learner.progress.counters import Progress


def test_the_warm_up_is_granted_exactly_and_earns_no_updates():
    pace = Pace(steps_per_update=1.0, updates_per_round=4, max_steps=1000)
    progress = Progress(env_steps=60)
    pace.observe(progress, missing_steps=40)
    assert pace.allowances(progress, {1: 10, 2: 0}, envs=2) == {1: 20, 2: 20}
    assert pace.updates_due(progress) == 0
    progress.env_steps = 100
    pace.observe(progress, missing_steps=0)
    assert pace.updates_due(progress) == 0


def test_updates_come_in_whole_rounds_until_the_last_one():
    pace = Pace(steps_per_update=10.0, updates_per_round=4, max_steps=100)
    pace.observe(Progress(), missing_steps=0)
    assert pace.updates_due(Progress(env_steps=39)) == 0
    assert pace.updates_due(Progress(env_steps=40)) == 4
    assert pace.updates_due(Progress(env_steps=99)) == 4
    assert pace.updates_due(Progress(env_steps=99, updates=8)) == 0
    assert pace.updates_due(Progress(env_steps=100, updates=8)) == 2


@pytest.mark.parametrize(("envs", "lead"), [(1, 24), (64, 64)])
def test_actors_may_be_three_rounds_ahead_or_one_step_of_each_environment(envs, lead):
    pace = Pace(steps_per_update=2.0, updates_per_round=4, max_steps=1000)
    pace.observe(Progress(), missing_steps=0)
    assert pace.allowances(Progress(), {1: 0}, envs) == {1: lead}
    assert pace.allowances(Progress(env_steps=lead), {1: 0}, envs) == {1: 0}
    assert pace.allowances(Progress(env_steps=lead, updates=4), {1: 0}, envs) == {1: 8}


def test_a_part_of_a_step_is_granted_as_a_whole_one():
    pace = Pace(steps_per_update=0.25, updates_per_round=1, max_steps=1000)
    pace.observe(Progress(), missing_steps=0)
    assert pace.allowances(Progress(env_steps=1, updates=1), {1: 0}, envs=1) == {1: 1}


def test_steps_that_a_full_actor_has_no_room_for_go_to_the_others():
    pace = Pace(steps_per_update=2.0, updates_per_round=4, max_steps=1000)
    pace.observe(Progress(), missing_steps=0)
    assert pace.allowances(Progress(), {1: 0, 2: 12}, envs=2) == {1: 12, 2: 12}


def test_cancelling_updates_that_cannot_be_sampled_lets_the_actors_go_on():
    pace = Pace(steps_per_update=2.0, updates_per_round=4, max_steps=1000)
    pace.observe(Progress(), missing_steps=0)
    progress = Progress(env_steps=24)
    pace.cancel_due_updates()
    pace.observe(progress, missing_steps=0)
    assert pace.updates_due(progress) == 0
    assert pace.allowances(progress, {1: 0}, envs=1) == {1: 24}


def test_lost_replay_is_refilled_without_earning_updates():
    pace = Pace(steps_per_update=1.0, updates_per_round=4, max_steps=1000)
    pace.observe(Progress(), missing_steps=0)
    pace.observe(Progress(env_steps=8), missing_steps=100)
    assert pace.updates_due(Progress(env_steps=8)) == 0
    pace.observe(Progress(env_steps=108), missing_steps=0)
    assert pace.updates_due(Progress(env_steps=108)) == 0


@settings(max_examples=60)
@given(
    steps_per_update=st.sampled_from([0.25, 1.0, 2.5, 40.0]),
    updates_per_round=st.integers(1, 8),
    warmup_steps=st.integers(0, 50),
    steps_to_go=st.integers(1, 150),
    resumed_at=st.sampled_from([(0, 0), (50_000, 7)]),
    actor_count=st.integers(1, 5),
    seed=st.integers(0, 2**16),
)
def test_a_run_ends_on_its_budget_and_its_ratio_however_the_actors_deliver_or_die(
    steps_per_update,
    updates_per_round,
    warmup_steps,
    steps_to_go,
    resumed_at,
    actor_count,
    seed,
):
    random = Random(seed)
    first_step, first_update = resumed_at
    max_steps = first_step + steps_to_go
    pace = Pace(steps_per_update, updates_per_round, max_steps)
    progress = Progress(env_steps=first_step, updates=first_update)
    unused = dict.fromkeys(range(actor_count), 0)
    most_lead = max(math.ceil(3 * updates_per_round * steps_per_update), actor_count) + 1
    while True:
        missing_steps = warmup_steps - (progress.env_steps - first_step)
        pace.observe(progress, missing_steps)
        granted = pace.allowances(progress, unused, envs=actor_count)
        assert all(granted[actor] >= unused[actor] for actor in unused)
        assert progress.env_steps + sum(granted.values()) <= max_steps

        steps_since_warmup = max(-missing_steps, 0)
        steps_trained_on = (progress.updates - first_update) * steps_per_update
        assert 0 <= steps_since_warmup - steps_trained_on <= most_lead
        updates = pace.updates_due(progress)
        if not updates and progress.env_steps == max_steps:
            break
        assert updates or any(granted.values()), "The learner and the actors wait for each other."

        if random.random() < 0.5:
            progress.updates += updates
        unused = {actor: random.randint(0, steps) for actor, steps in granted.items()}
        progress.env_steps += sum(granted.values()) - sum(unused.values())
        if random.random() < 0.1:  # An actor dies with its grant, and another takes its place.
            newcomer = max(unused) + 1
            del unused[random.choice(list(unused))]
            unused[newcomer] = 0
    assert progress.updates - first_update == math.floor(steps_since_warmup / steps_per_update)
