"""Reading a run's logs as curves."""

import pytest

from sluice.plots import curves as plot_curves
from sluice_client.errors import ConfigError
from tests.support.run_logs import write_log


def test_a_crash_supersedes_the_points_after_its_checkpoint(run_dir):
    write_log(
        run_dir, [(0, 100, 1), (0, 200, 2), (0, 300, 3), (0, 400, 4), (1, 300, 5), (2, 400, 6)]
    )
    write_log(run_dir, [(0, 200, 7), (0, 400, 8)], "evaluations.jsonl")
    curves = plot_curves.read(run_dir)
    assert curves.returns.tolist() == [[100, 1], [200, 2], [300, 5], [400, 6]]
    assert curves.throughput[:, 0].tolist() == [100, 200, 300, 400]
    assert curves.evaluations.tolist() == [[200, 7, 0.5]]
    assert curves.resumes == [200, 300]


def test_a_resume_that_was_itself_superseded_is_not_marked(run_dir):
    write_log(run_dir, [(0, 100, 1), (0, 200, 2), (1, 300, 3), (2, 200, 4)])
    assert plot_curves.read(run_dir).resumes == [100]


def test_null_returns_torn_lines_and_windows_text_are_read(run_dir, caplog):
    path = write_log(run_dir, [(0, 100, None), (0, 200, 2), (0, 300, float("nan"))])
    text = path.read_bytes().replace(b"\n", b"\r\n")
    path.write_bytes(b"\xef\xbb\xbf" + text + b'{"version": 1, "env_st')
    curves = plot_curves.read(run_dir)
    assert curves.returns.tolist() == [[200, 2]] and len(curves.throughput) == 3
    assert not curves.resumes and not caplog.text
    path.write_bytes(b"\xff\0\n[]\n" + text)
    assert len(plot_curves.read(run_dir).throughput) == 3 and "2 damaged lines" in caplog.text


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
    assert plot_curves.read(run_dir).evaluations[:, :2].tolist() == [[100, 5], [300, 7]]


def test_steps_that_go_back_mark_a_resume_even_with_the_same_start(run_dir):
    write_log(run_dir, [(0, 100, 1), (0, 200, 2), (0, 50, 3)])
    curves = plot_curves.read(run_dir)
    assert curves.returns.tolist() == [[50, 3]]
    assert curves.resumes == [0]
