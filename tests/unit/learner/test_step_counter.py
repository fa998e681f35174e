from hypothesis import given
from hypothesis import strategies as st

from learner.coordination.step_counter import StepCounter
from learner.progress.counters import Progress
from tests.support.server_states import server_state

ADDRESS = "server:8008"


def test_steps_join_the_runs_count_only_when_asked_for_and_only_once():
    progress = Progress()
    counter = StepCounter(progress)
    counter.observe(ADDRESS, server_state({1: 0}))
    counter.observe(ADDRESS, server_state({1: 30}))
    assert progress.env_steps == 0
    assert counter.count_new_steps() == 30
    assert counter.count_new_steps() == 0
    assert progress.env_steps == 30
    assert progress.shard_steps == {"run": 30}


def test_a_resume_counts_the_steps_that_the_journal_has_beyond_the_checkpoint():
    progress = Progress(env_steps=100, shard_steps={"run": 100})
    counter = StepCounter(progress)
    counter.observe(ADDRESS, server_state({1: 140}))
    counter.observe(ADDRESS, server_state({1: 140}))
    assert counter.count_new_steps() == 40


def test_a_resume_on_a_journal_that_is_behind_the_checkpoint_takes_no_steps_back():
    counter = StepCounter(Progress(env_steps=100, shard_steps={"run": 100}))
    counter.observe(ADDRESS, server_state({1: 70}))
    assert counter.count_new_steps() == 0


def test_steps_that_were_in_replay_before_the_run_do_not_count():
    counter = StepCounter(Progress())
    counter.observe(ADDRESS, server_state({1: 500}))
    counter.observe(ADDRESS, server_state({1: 510}))
    assert counter.count_new_steps() == 10


def test_servers_without_a_run_folder_are_told_apart_by_their_addresses():
    progress = Progress()
    counter = StepCounter(progress)
    counter.observe("a:1", server_state({1: 5}, run_id=""))
    counter.observe("b:1", server_state({2: 7}, run_id=""))
    counter.count_new_steps()
    assert progress.shard_steps == {"a:1": 5, "b:1": 7}


@given(st.lists(st.tuples(st.sampled_from("ab"), st.integers(0, 100), st.booleans())))
def test_steps_that_a_crashed_shard_is_sent_again_count_once(reports):
    progress = Progress()
    counter = StepCounter(progress)
    writers = {"a": 1, "b": 2}
    most_steps = {1: 0, 2: 0}
    for shard, writer in writers.items():
        counter.observe(shard, server_state({writer: 0}, run_id=shard))
    for shard, steps, counts_now in reports:
        writer = writers[shard]
        counter.observe(shard, server_state({writer: steps}, run_id=shard))
        most_steps[writer] = max(most_steps[writer], steps)
        if counts_now:
            counter.count_new_steps()
    counter.count_new_steps()
    assert progress.env_steps == sum(most_steps.values())
    assert counter.delivered == most_steps
