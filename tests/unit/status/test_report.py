"""Making a status report from two readings, and laying it out."""

import io
import json
from types import SimpleNamespace

import msgspec
import pytest
from rich.console import Console

from sluice.status import view
from sluice.status.reading import Reading
from sluice.status.report import compare
from sluice_client.wire.state import LearnerState, ServerState, WriterState
from sluice_client.wire.tables import CONTROL_TABLES, INBOX, TRAINING_TABLE
from sluice_client.wire.tuning import FlushReport
from sluice_core.monitoring import figures


def table(size=0, max_size=10, inserts=0, samples=0):
    """What Reverb says of a table."""
    limiter = SimpleNamespace(
        inserts=SimpleNamespace(completed=inserts), samples=SimpleNamespace(completed=samples)
    )
    return SimpleNamespace(size=size, max_size=max_size, limiter=limiter)


def block_tables(inbox_size=0, **training_table):
    tables = dict.fromkeys(CONTROL_TABLES, table())
    return tables | {INBOX: table(inbox_size), TRAINING_TABLE: table(**training_table)}


def server(steps=0, writers=None):
    return ServerState(
        run_id="run",
        server_id=1,
        settings={},
        block_format=None,
        longest_sequence=2,
        read_once=False,
        prioritized=False,
        capacity_steps=1000,
        table_steps={TRAINING_TABLE: steps},
        table_bytes={TRAINING_TABLE: 10 * steps},
        memory_bytes=10**6,
        total_steps=2 * steps,
        durable_steps=steps,
        writers=writers or {},
        stopping=False,
    )


def learner(training=0.0, waiting=0.0, **changes):
    fields = {
        "learner_id": 1,
        "beat": 1,
        "status": "running",
        "start": 0,
        "policy_version": 5,
        "grants": {},
        "env_steps": 1000,
        "max_steps": 9000,
        "updates": 0,
        "stage": 0,
        "mean_return": None,
        "stats": {"training_seconds": training, "waiting_seconds": waiting},
    }
    return LearnerState(**fields | changes)


def actor(name="actor", alive=True, **stats):
    return WriterState(name=name, envs=2, alive=alive, stats=stats)


def reading(time, writers=None, learner=None):
    """A reading of a run with one server."""
    return Reading(time, ["a"], {"a": block_tables()}, {"a": server(writers=writers)}, learner)


def shown(report, width=200):
    console = Console(file=io.StringIO(), width=width)
    console.print(view.render(report))
    return console.file.getvalue()


def test_a_block_table_is_summed_over_shards_and_fills_by_steps():
    servers = {"a": server(100), "b": server(400)}
    earlier = {"a": block_tables(inserts=10, samples=100), "b": block_tables()}
    later = {
        "a": block_tables(size=1, inserts=14, samples=160),
        "b": block_tables(size=2, inserts=6),
    }
    report = compare(
        Reading(10.0, ["a", "b"], earlier, servers, None),
        Reading(12.0, ["a", "b"], later, servers, None),
    )
    assert list(report["tables"]) == [INBOX, TRAINING_TABLE]
    assert report["tables"][TRAINING_TABLE] == {
        "items": 3,
        "steps": 500,
        "bytes": 5000,
        "fill": 0.25,
        "inserts_per_second": 5.0,
        "samples_per_second": 30.0,
    }
    assert (report["total_steps"], report["durable_steps"]) == (1000, 500)
    assert "1,000 steps received, 500 durable, server memory 2.0 MB" in shown(report)


def test_a_shard_that_restarted_or_has_just_come_up_adds_nothing_to_a_rate():
    before = Reading(0.0, ["a", "b"], {"a": {"plain": table(inserts=500)}}, {}, None)
    tables = {"a": {"plain": table(inserts=3)}, "b": {"plain": table(inserts=900)}}
    now = Reading(1.0, ["a", "b"], tables, {}, None)
    assert compare(before, now)["tables"]["plain"]["inserts_per_second"] == 0


def test_a_plain_table_fills_by_items_and_is_shown_whatever_its_name():
    now = Reading(0.0, ["a"], {"a": {"policy": table(size=4), TRAINING_TABLE: table(5)}}, {}, None)
    report = compare(now, now)
    assert report["tables"]["policy"]["fill"] == 0.4
    assert report["tables"][TRAINING_TABLE]["fill"] == 0.5
    assert report["tables"][TRAINING_TABLE]["steps"] is None
    assert report["shards"] == [{"address": "a", "state": "serving", "inbox_fill": None}]
    assert report["total_steps"] is None


def test_each_shard_is_serving_restoring_or_down():
    tables = {"a": block_tables(inbox_size=3), "b": block_tables()}
    now = Reading(0.0, ["a", "b", "c"], tables, {"a": server()}, None)
    report = compare(now, now)
    states = [(shard["state"], shard["inbox_fill"]) for shard in report["shards"]]
    assert states == [("serving", 0.3), ("restoring", 0.0), ("down", None)]
    assert report["restoring"]
    assert "The server at b is restoring.\nThe server at c is down." in shown(report)


def test_one_reading_gives_no_rates_and_is_plain_json():
    now = reading(5.0, {1: actor(steps=10, clock_seconds=3)}, learner(training=2))
    report = compare(now, now)
    assert report["tables"][TRAINING_TABLE]["inserts_per_second"] is None
    assert report["actors"][0]["steps_per_second"] is None
    assert report["learner"]["updates_per_second"] is None
    assert report["bottleneck"] is None
    assert json.loads(json.dumps(report)) == report
    assert "learner: running, 1,000 of 9,000 steps\n  0 updates\n" in shown(report)


def test_an_actors_rates_go_by_its_own_clock():
    before = actor(steps=100, clock_seconds=10, environment_seconds=5, flush_seconds=1)
    now = actor(steps=500, clock_seconds=14, environment_seconds=8, flush_seconds=2)
    (entry,) = compare(reading(0.0, {1: before}), reading(1.0, {1: now}))["actors"]
    assert entry["steps_per_second"] == 100
    assert entry["time"] == {"environment": 0.75, "flush": 0.25}


def test_only_live_actors_are_listed_by_name_and_a_new_one_has_no_rate():
    writers = {1: actor("z", steps=9, clock_seconds=1), 2: actor("gone", False), 3: actor("b")}
    entries = compare(reading(0.0), reading(1.0, writers))["actors"]
    assert [(e["name"], e["steps_per_second"]) for e in entries] == [("b", None), ("z", None)]


@pytest.mark.parametrize(("version", "lag"), [(0, 5), (3, 2), (5, 0), (6, 0), (-1, None)])
def test_policy_lag_counts_versions_behind_the_learner(version, lag):
    now = reading(0.0, {1: actor(policy_version=version)}, learner(policy_version=5))
    assert compare(now, now)["actors"][0]["policy_lag"] == lag


def test_a_learners_rates_go_by_its_own_clock():
    before = reading(0.0, learner=learner(training=1, waiting=1, updates=10))
    now = reading(9.0, learner=learner(training=4, waiting=2, updates=50, mean_return=12.34))
    report = compare(before, now)
    assert report["learner"]["time"] == {"training": 0.75, "waiting": 0.25}
    assert "50 updates (10/s), waits for data 25%, return 12.3" in shown(report)


def test_a_new_learner_is_not_compared_with_the_one_before_it():
    before = reading(0.0, learner=learner(training=100, updates=900))
    now = reading(5.0, learner=learner(training=1, updates=800, learner_id=2))
    entry = compare(before, now)["learner"]
    assert (entry["status"], entry["updates_per_second"], entry["time"]) == ("running", None, None)


@pytest.mark.parametrize(
    ("status", "later_beat", "seconds", "expected"),
    [
        ("running", 1, 2.0, "silent"),
        ("running", 1, 1.0, "running"),
        ("running", 2, 2.0, "running"),
        ("done", 1, 2.0, "done"),
    ],
)
def test_a_running_learner_whose_state_stands_still_is_silent(
    status, later_beat, seconds, expected
):
    before = reading(0.0, learner=learner(status=status))
    now = reading(seconds, learner=learner(status=status, beat=later_beat))
    assert compare(before, now)["learner"]["status"] == expected


def test_the_view_shows_only_the_slowest_of_many_actors():
    before = {n: actor(f"<{n}>", steps=0, clock_seconds=0) for n in range(20)}
    now = {n: actor(f"<{n}>", steps=n, clock_seconds=1) for n in range(20)}
    text = shown(compare(reading(0.0, before), reading(1.0, now)))
    assert [n for n in range(20) if f"<{n}>" in text] == list(range(16))
    assert "The slowest 16 of 20" in text


def busy_run(seconds, shares, **server_changes):
    """A reading of a large run, in which time goes to activities by these shares."""
    times = {f"{activity}_seconds": share * seconds for activity, share in shares.items()}
    training = times.pop("training_seconds")
    name = "actor 12 (process 4194304 on gpu-node-0042.cluster.example.org)"
    stats = {"steps": 123_456 * seconds, "clock_seconds": seconds, "round_trip_seconds": 1.5}
    state = server(10**8, {1: actor(name, **stats, **times)})
    counts = {"env_steps": 10**9, "max_steps": 10**10, "updates": 10**8 + 9999 * seconds}
    return Reading(
        seconds,
        ["a"],
        {"a": block_tables(size=10**6, inserts=10**5 * seconds, samples=10**6 * seconds)},
        {"a": msgspec.structs.replace(state, **server_changes)},
        learner(training, seconds - training, mean_return=-12345.6, **counts),
    )


@pytest.mark.parametrize("read_once", [False, True])
@pytest.mark.parametrize(
    "shares",
    [
        {"training": 1, "waiting": 1},
        {"training": 0, "waiting": 1},
        {"training": 0, "policy": 1},
        {"training": 0, "flush": 1},
    ],
)
def test_nothing_wraps_and_no_number_is_cut_in_80_columns(shares, read_once):
    report = compare(*(busy_run(seconds, shares, read_once=read_once) for seconds in (1, 2)))
    narrow = shown(report, width=80)
    assert len(narrow.splitlines()) == len(shown(report).splitlines())
    assert "actor 12 4194304@gpu" in narrow
    assert "123,456" in narrow
    assert narrow.count("…") == 1


@pytest.mark.parametrize(("agent_type", "has_epochs"), [("ppo", True), ("custom", False)])
def test_advice_names_only_keys_that_the_algorithm_has(agent_type, has_epochs):
    changes = {"read_once": True, "settings": {"agent.type": json.dumps(agent_type)}}
    readings = [busy_run(seconds, {"training": 1, "waiting": 1}, **changes) for seconds in (1, 2)]
    assert ("agent.epochs" in compare(*readings)["bottleneck"]["advice"]) == has_epochs


def test_a_server_without_a_journal_does_not_seem_to_have_lost_its_steps():
    now = busy_run(1, {"training": 1}, durable_steps=0)
    assert "200,000,000 steps received, server memory" in shown(compare(now, now))


def test_each_actor_has_its_flush_interval_unless_it_reports_none():
    writers = {
        1: actor("a", **FlushReport(1234, 1234, 0).as_stats()),
        2: actor("b", **FlushReport("auto", 50, 0).as_stats()),
        3: actor("c", flush_calls=3),
    }
    report = compare(reading(0.0, writers), reading(0.0, writers))
    assert [entry["flush_interval"] for entry in report["actors"]] == [1234, "auto", None]
    heading, *rows = (line.split() for line in shown(report).splitlines()[-4:])
    assert [row[heading.index("interval")] for row in rows] == ["1234", "auto", "-"]


def test_an_actors_name_is_shown_without_markup_or_control_characters():
    now = reading(0.0, {1: actor("[red]a\x1b[2J")})
    assert "[red]a?[2J" in shown(compare(now, now))


def test_a_servers_figures_leave_out_its_control_tables():
    found = figures.of_server([server(7)], block_tables(inserts=3, samples=4))
    assert {figure.table for figure in found} == {None, INBOX, TRAINING_TABLE}
    assert {name: value for name, value, table in found if table == TRAINING_TABLE} == {
        "table_items": 0,
        "table_inserts_total": 3,
        "table_samples_total": 4,
        "table_steps": 7,
        "table_bytes": 70,
    }


def test_a_learners_figures_leave_out_a_return_that_it_has_not_got_yet():
    assert {figure.name: figure.value for figure in figures.of_learner(learner(2.0, 3.0))} == {
        "learner_steps_total": 1000,
        "learner_updates_total": 0,
        "learner_policy_version": 5,
        "learner_training_seconds_total": 2.0,
        "learner_waiting_seconds_total": 3.0,
    }
