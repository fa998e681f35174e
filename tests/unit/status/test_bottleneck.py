"""Naming a run's bottleneck from a status report."""

import pytest

from sluice.status import bottleneck


def actor(round_trip_seconds=0.001, flush_interval=100, buffer="training_table", **time_shares):
    return {
        "time": time_shares or None,
        "round_trip_seconds": round_trip_seconds,
        "buffer": buffer,
        "flush_interval": flush_interval,
        "flush_calls": 60.0,
    }


def learner(training=None, status="running", env_steps=10):
    time_shares = None if training is None else {"training": training, "waiting": 1 - training}
    return {"status": status, "time": time_shares, "env_steps": env_steps, "max_steps": 100}


def verdict(learner, *actors, inbox_fills=(0.0,), read_once=False, buffers=None):
    """The bottleneck as `name: evidence. advice`, or None."""
    shards = [{"address": f"h:{n}", "inbox_fill": fill} for n, fill in enumerate(inbox_fills, 1)]
    report = {
        "learner": learner,
        "actors": list(actors),
        "shards": shards,
        "buffers": buffers or {},
    }
    found = bottleneck.find(report, read_once=read_once, agent_keys=["epochs"])
    return found and "{name}: {evidence}. {advice}".format(**found)


BUSY_ACTOR = actor(environment=0.7, policy=0.2, flush=0.1, waiting=0.0)


@pytest.mark.parametrize("status", ["silent", "stopped"])
def test_a_learner_that_is_gone_comes_before_a_full_inbox(status):
    found = verdict(learner(0.1, status), BUSY_ACTOR, inbox_fills=[1.0])
    assert found == f"learner: it is {status}. Start it again with `sluice learner`."


@pytest.mark.parametrize("status", ["done", "failed"])
def test_a_run_that_has_ended_has_no_bottleneck(status):
    assert verdict(learner(0.1, status), BUSY_ACTOR, inbox_fills=[1.0]) is None


@pytest.mark.parametrize("training", [None, 0.1])
def test_a_learner_that_waits_for_steps_lacks_actors(training):
    assert verdict(learner(training)).startswith("actors: none is alive.")


def test_a_learner_that_trains_offline_or_has_all_its_steps_lacks_no_actors():
    assert verdict(learner(0.9)) is None
    assert verdict(learner(0.1, env_steps=100)) is None


def test_one_half_full_inbox_among_the_shards_blames_the_server():
    assert verdict(learner(0.9), BUSY_ACTOR, inbox_fills=[None, 0.0, 0.5]).startswith("server:")
    assert verdict(learner(0.1), BUSY_ACTOR, inbox_fills=[None, 0.49]).startswith("environment:")


@pytest.mark.parametrize(
    ("interval", "advised"), [(1, 100), (100, 400), ("auto", 240), (None, 240)]
)
def test_actors_that_mostly_flush_are_given_the_command_for_a_larger_interval(interval, advised):
    actors = actor(flush_interval=interval, flush=0.9), actor(flush_interval=5000, flush=0.9)
    found = verdict(learner(0.1), *actors, inbox_fills=[0.0, 0.0])
    assert found.endswith(f": sluice tune --server_address=h:1,h:2 --flush_interval={advised}")


def test_the_command_for_a_full_inbox_names_the_buffer_whose_writers_flush_most_often():
    found = verdict(None, actor(), actor(flush_interval=1, buffer="online"), inbox_fills=[1.0])
    assert found.endswith("sluice tune --server_address=h:1 --buffer=online --flush_interval=100")


def test_there_is_no_verdict_until_both_sides_have_reported_their_times():
    assert verdict(None) is None
    assert verdict(learner(0.5), actor()) is None
    assert verdict(learner(), BUSY_ACTOR) is None


def test_actors_that_wait_with_no_learner_need_one():
    assert verdict(None, actor(waiting=1.0)).startswith("learner: none is running.")


@pytest.mark.parametrize(
    ("flush", "expected"),
    [(0.2, "environment: actors spend 80%"), (0.6, "flush: actors spend 60%")],
)
def test_a_users_script_is_in_its_environment_whenever_it_is_not_flushing(flush, expected):
    assert verdict(None, actor(flush=flush)).startswith(expected)


@pytest.mark.parametrize(
    ("activity", "flag"),
    [("environment", "--num_actors"), ("policy", "envs_per_actor"), ("flush", "--flush_interval")],
)
def test_busy_actors_are_named_by_their_largest_mean_share(activity, flag):
    others = {"environment": 0.1, "policy": 0.1, "flush": 0.1}
    first = actor(**others | {activity: 0.8})
    second = actor(**others | {activity: 0.4}, waiting=0.4)
    found = verdict(learner(0.3), first, second, actor())
    assert found.startswith(f"{activity}: actors spend 60% of their time there.")
    assert flag in found


@pytest.mark.parametrize(
    ("read_once", "key"), [(True, "agent.epochs"), (False, "agent.steps_per_update")]
)
def test_a_learner_that_trains_longer_than_actors_act_is_named(read_once, key):
    found = verdict(learner(0.6), actor(environment=0.3, waiting=0.7), read_once=read_once)
    assert found.startswith("learner: it trains 60% of the time.")
    assert key in found


@pytest.mark.parametrize(
    ("read_once", "key"), [(True, "agent.rollout_steps"), (False, "agent.updates_per_publish")]
)
def test_the_network_is_named_when_both_sides_mostly_wait(read_once, key):
    actors = [actor(seconds, environment=0.1, waiting=0.9) for seconds in (0.1, 0.2)]
    found = verdict(learner(0.2), *actors, read_once=read_once)
    assert found.startswith("network: both sides wait 70% of the time; round trip 150 ms")
    assert key in found


def test_waiting_for_the_slowest_actor_of_a_rollout_is_not_blamed_on_the_network():
    actors = [actor(environment=0.8, waiting=0.2), *[actor(environment=0.1, waiting=0.9)] * 3]
    assert verdict(learner(0.1), *actors, read_once=True).startswith("environment:")
    assert verdict(learner(0.1), *actors, read_once=False).startswith("network:")


@pytest.mark.parametrize(
    ("cause", "key"), [("queue", "capacity_steps"), ("samples_per_insert", "samples_per_insert")]
)
def test_a_buffer_that_holds_writers_back_is_the_cause_only_if_it_has_writers(cause, key):
    buffers = {
        "unused": {"writers_held_by": cause, "writers": 0},
        "online": {"writers_held_by": cause, "writers": 2},
    }
    found = verdict(None, BUSY_ACTOR, inbox_fills=[1.0], buffers=buffers)
    assert found.startswith(f"{cause}: ") and found.endswith(f"replay.buffers.online.{key}.")
    del buffers["online"]
    assert verdict(None, buffers=buffers) is None


def test_writers_of_a_named_buffer_are_not_the_learners_actors():
    assert verdict(learner(0.1), BUSY_ACTOR | {"buffer": "demos"}).startswith("actors: none")
