"""What a run folder keeps of its tuning, and of the flush intervals that its actors used."""

from learner.coordination.flush_history import FlushHistory
from sluice_client.wire.state import WriterState
from sluice_client.wire.tuning import FlushReport, Tuning
from sluice_core.runs import saved_tuning
from tests.support.processes import metrics


def actor(name, interval, steps=1):
    return WriterState(name=name, steps=steps, stats=FlushReport(interval, 50, 0).as_stats())


def history(run_dir):
    lines = metrics(run_dir, "flush_intervals.jsonl")
    return [(line["env_steps"], line["actor"], line["flush_interval"]) for line in lines]


def test_an_interval_is_recorded_once_it_has_applied_to_a_step_and_at_each_change(tmp_path):
    log = FlushHistory(tmp_path, start_number=0)
    log.update({1: actor("a", 100), 2: actor("b", 7, steps=0)}, env_steps=10)
    log.update({1: actor("a", 100), 2: actor("b", 16)}, env_steps=20)
    log.update({1: WriterState(name="a", steps=5)}, env_steps=30)  # Its server has just restarted.
    log.update({1: actor("a", "auto"), 2: actor("b", 16)}, env_steps=40)
    assert history(tmp_path) == [(10, "a", 100), (20, "b", 16), (40, "a", "auto")]


def test_the_interval_of_a_released_actor_is_recorded_as_unknown(tmp_path):
    released = WriterState(name="old", steps=1, stats={"flush_calls": 3})
    FlushHistory(tmp_path, 0).update({1: released}, env_steps=1)
    assert history(tmp_path) == [(1, "old", None)]


def test_a_line_that_a_crash_cut_short_is_dropped(tmp_path):
    FlushHistory(tmp_path, 0).update({1: actor("a", 1)}, env_steps=1)
    with (tmp_path / "flush_intervals.jsonl").open("a") as file:
        file.write('{"version": 1, "ti')
    FlushHistory(tmp_path, 1).update({2: actor("b", 2)}, env_steps=2)
    assert history(tmp_path) == [(1, "a", 1), (2, "b", 2)]


def test_a_saved_tuning_lasts_until_the_config_changes_its_interval(tmp_path):
    saved_tuning.save(tmp_path, Tuning(5, "auto"), configured=100)
    assert saved_tuning.resume(tmp_path, configured=100) == Tuning(5, "auto")
    assert saved_tuning.resume(tmp_path, configured=50) == Tuning()
    assert saved_tuning.resume(tmp_path, configured=100) == Tuning()


def test_a_damaged_tuning_is_set_aside_and_does_not_stop_a_resume(tmp_path, caplog):
    (tmp_path / "tuning.json").write_text("{")
    assert saved_tuning.resume(tmp_path, configured=100) == Tuning()
    assert list((tmp_path / "damaged").iterdir()) and "sluice tune" in caplog.text
