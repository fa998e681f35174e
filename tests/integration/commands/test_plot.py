import json
import sys
from xml.etree import ElementTree

import pytest

from sluice.plots import curves as plot_curves
from sluice_client.errors import ConfigError
from tests.support.processes import ROOT, Process, finished

SAVED_RUN = ROOT / "tests/released/data/run_format_1"


def log(run_dir, points, name="metrics.jsonl"):
    """Each point is a start, a step and a return."""
    run_dir.mkdir(parents=True, exist_ok=True)
    lines = (
        {"version": 1, "start": start, "env_steps": steps, "mean_return": value}
        | {"steps_per_second": 10.0, "std_return": 0.5}
        for start, steps, value in points
    )
    (run_dir / name).write_text("".join(json.dumps(line) + "\n" for line in lines))
    return run_dir / name


def test_a_crash_supersedes_the_points_after_its_checkpoint(run_dir):
    log(run_dir, [(0, 100, 1), (0, 200, 2), (0, 300, 3), (0, 400, 4), (1, 300, 5), (2, 400, 6)])
    log(run_dir, [(0, 200, 7), (0, 400, 8)], "evaluations.jsonl")
    curves = plot_curves.read(run_dir)
    assert curves.returns.tolist() == [[100, 1], [200, 2], [300, 5], [400, 6]]
    assert curves.throughput[:, 0].tolist() == [100, 200, 300, 400]
    assert curves.evaluations.tolist() == [[200, 7, 0.5]]
    assert curves.resumes == [200, 300]


def test_a_resume_that_was_itself_superseded_is_not_marked(run_dir):
    log(run_dir, [(0, 100, 1), (0, 200, 2), (1, 300, 3), (2, 200, 4)])
    assert plot_curves.read(run_dir).resumes == [100]


def test_null_returns_torn_lines_and_windows_text_are_read(run_dir, caplog):
    path = log(run_dir, [(0, 100, None), (0, 200, 2), (0, 300, float("nan"))])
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
    log(run_dir, []).write_text(text)
    with pytest.raises(ConfigError, match=problem):
        plot_curves.read(run_dir)


def test_run_names_stay_text_and_are_told_apart(tmp_path):
    names = ["_a/seed", r"$\b^$ & <c>/seed"]
    for name in names:
        log(tmp_path / name, [(0, 100, 1), (1, 200, 2)])
    log(tmp_path / names[0], [(0, 100, 1)], "evaluations.jsonl")
    finished("plot", f"--run_dir={','.join(names)}", "--output=p.svg", cwd=tmp_path).succeeds()
    texts = set(ElementTree.parse(tmp_path / "p.svg").getroot().itertext())
    assert {*names, "evaluation", "resumed", "Mean return", "Steps per second"} <= texts


@pytest.mark.parametrize(("name", "magic"), [("p.png", b"\x89PNG"), ("p.pdf", b"%PDF")])
def test_a_saved_run_is_drawn_without_tensorflow(tmp_path, name, magic):
    arguments = (f"--run_dir={SAVED_RUN}", f"--output={tmp_path / name}")
    process = finished("plot", *arguments, env={"PYTHONPROFILEIMPORTTIME": "1"}).succeeds()
    assert "matplotlib" in process.output and "tensorflow" not in process.output
    assert (tmp_path / name).read_bytes().startswith(magic)


@pytest.mark.parametrize(
    ("arguments", "problem"),
    [
        (["--run_dir=nowhere"], "has no metrics.jsonl"),
        ([f"--run_dir={SAVED_RUN}", "--output=p.gif"], ".png, .svg or .pdf"),
        ([f"--run_dir={SAVED_RUN}"], "sluice-rl[plot]"),
    ],
)
def test_a_usage_error_or_a_missing_extra_exits_2(tmp_path, arguments, problem):
    script = "import sys; sys.modules['matplotlib'] = None; from sluice.command import main; main()"
    with Process(sys.executable, "-c", script, "plot", *arguments, cwd=tmp_path) as process:
        assert process.wait() == 2 and problem in process.output
    assert not list(tmp_path.iterdir())
