"""Reading a run's logs as curves."""

import pytest

from sluice.plots import curves as plot_curves
from sluice_client.errors import ConfigError
from tests.support.run_logs import write_lines, write_log


def test_a_crash_supersedes_the_points_after_its_checkpoint(run_dir):
    write_log(
        run_dir, [(0, 100, 1), (0, 200, 2), (0, 300, 3), (0, 400, 4), (1, 300, 5), (2, 400, 6)]
    )
    write_log(run_dir, [(0, 200, 7), (0, 400, 8)], "evaluations.jsonl")
    curves = plot_curves.read(run_dir)
    assert curves.training["mean_return"].tolist() == [[100, 1], [200, 2], [300, 5], [400, 6]]
    assert curves.training["steps_per_second"][:, 0].tolist() == [100, 200, 300, 400]
    assert curves.evaluation["mean_return"].tolist() == [[200, 7]]
    assert curves.resumes == [200, 300]


def test_a_resume_that_was_itself_superseded_is_not_marked(run_dir):
    write_log(run_dir, [(0, 100, 1), (0, 200, 2), (1, 300, 3), (2, 200, 4)])
    assert plot_curves.read(run_dir).resumes == [100]


def test_null_returns_torn_lines_and_windows_text_are_read(run_dir, caplog):
    path = write_log(run_dir, [(0, 100, None), (0, 200, 2), (0, 300, float("nan"))])
    text = path.read_bytes().replace(b"\n", b"\r\n")
    path.write_bytes(b"\xef\xbb\xbf" + text + b'{"version": 1, "env_st')
    curves = plot_curves.read(run_dir)
    assert (
        curves.training["mean_return"].tolist() == [[200, 2]]
        and len(curves.training["steps_per_second"]) == 3
    )
    assert not curves.resumes and not caplog.text
    path.write_bytes(b"\xff\0\n[]\n" + text)
    assert (
        len(plot_curves.read(run_dir).training["steps_per_second"]) == 3
        and "2 damaged lines" in caplog.text
    )


@pytest.mark.parametrize(
    ("text", "problem"), [("", "no figures yet"), ('{"version": 2}', "Upgrade")]
)
def test_metrics_that_cannot_be_drawn_are_refused(run_dir, text, problem):
    write_log(run_dir, []).write_text(text)
    with pytest.raises(ConfigError, match=problem):
        plot_curves.read(run_dir)


def test_an_evaluation_at_the_first_step_that_a_resume_logged_is_superseded(run_dir):
    write_log(run_dir, [(0, 100, 1), (0, 200, 2), (1, 200, 3), (1, 300, 4)])
    write_log(run_dir, [(0, 100, 5), (0, 200, 6), (1, 300, 7)], "evaluations.jsonl")
    assert plot_curves.read(run_dir).evaluation["mean_return"].tolist() == [[100, 5], [300, 7]]


def test_steps_that_go_back_mark_a_resume_even_with_the_same_start(run_dir):
    write_log(run_dir, [(0, 100, 1), (0, 200, 2), (0, 50, 3)])
    curves = plot_curves.read(run_dir)
    assert curves.training["mean_return"].tolist() == [[50, 3]]
    assert curves.resumes == [0]


def write_timed(run_dir, points):
    """Each point is a start, a step, a time and the steps per second."""
    keys = ("start", "env_steps", "time", "steps_per_second")
    write_lines(run_dir, [dict(zip(keys, point, strict=True)) for point in points])


def times(run_dir):
    return plot_curves.read(run_dir, "time").training["steps_per_second"][:, 0].tolist()


def test_time_begins_with_training_and_leaves_out_a_stop(run_dir):
    write_timed(
        run_dir, [(0, 100, 1004, 25), (0, 200, 1006, 50), (1, 300, 9000, 20), (1, 400, 9002, 50)]
    )
    write_lines(
        run_dir, [{"start": 1, "env_steps": 350, "time": 9500, "score": 7}], "evaluations.jsonl"
    )
    curves = plot_curves.read(run_dir, "time")
    assert times(run_dir) == [4, 6, 11, 13]
    assert curves.resumes == [6]
    assert curves.evaluation["score"].tolist() == [[12, 7]]


def test_time_that_a_crash_undid_counts_and_a_resume_is_timed_from_its_checkpoint(run_dir):
    write_timed(run_dir, [(0, 100, 1, 100), (0, 200, 2, 100), (0, 300, 3, 100), (1, 200, 900, 10)])
    (run_dir / "configs_used").mkdir()
    (run_dir / "configs_used/start-0001-from-step-180.yaml").touch()
    assert times(run_dir) == [1, 5]


def test_time_does_not_go_back_with_the_clock(run_dir):
    write_timed(run_dir, [(0, 100, 50, 100), (0, 200, 10, 100), (0, 300, 12, 100)])
    assert times(run_dir) == [1, 1, 3]


def test_points_after_the_checkpoint_are_superseded_even_if_replay_had_kept_their_steps(run_dir):
    write_log(run_dir, [(0, 100, 1), (0, 200, 9), (1, 250, 1)])
    (run_dir / "configs_used").mkdir()
    (run_dir / "configs_used/start-0001-from-step-100.yaml").touch()
    assert plot_curves.read(run_dir).training["mean_return"].tolist() == [[100, 1], [250, 1]]


def test_offline_evaluations_are_placed_by_their_updates(run_dir, caplog):
    offline = [{"env_steps": 0, "updates": 100 * tick, "time": 1000 + tick} for tick in (1, 2, 3)]
    write_lines(run_dir, offline)
    scores = [{"env_steps": 0, "updates": updates, "score": 7} for updates in (200, 300)]
    write_lines(run_dir, scores, "evaluations.jsonl")
    assert plot_curves.read(run_dir, "time").evaluation["score"][:, 0].tolist() == [1, 2]
    assert plot_curves.read(run_dir, "updates").evaluation["score"][:, 0].tolist() == [200, 300]
    assert not caplog.text
    plot_curves.read(run_dir, "steps")
    assert "--x_axis=updates" in caplog.text
