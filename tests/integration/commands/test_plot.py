"""`sluice plot` as a process."""

import sys
from xml.etree import ElementTree

import pytest

from tests.support.processes import ROOT, Process, finished
from tests.support.run_logs import write_lines, write_log, write_run

SAVED_RUN = ROOT / "tests/released/data/run_format_1"


def test_run_names_stay_text_and_are_told_apart(tmp_path):
    names = ["_a/seed", r"$\b^$ & <c>/seed"]
    for name in names:
        write_log(tmp_path / name, [(0, 100, 1), (1, 200, 2)])
    write_log(tmp_path / names[0], [(0, 100, 1)], "evaluations.jsonl")
    finished("plot", f"--run_dir={','.join(names)}", "--output=p.svg", cwd=tmp_path).succeeds()
    texts = set(ElementTree.parse(tmp_path / "p.svg").getroot().itertext())
    assert {*names, "evaluation", "resumed", "Mean return", "Steps per second"} <= texts


def test_a_folder_of_seeds_is_drawn_for_any_metric_against_time(tmp_path):
    for seed, length in enumerate((9, 5)):
        run_dir = tmp_path / f"runs/lift/seed-{seed}"
        write_run(run_dir, seed)
        lines = [{"env_steps": n, "time": 100 * n, "info/height": seed} for n in range(length)]
        write_lines(run_dir, lines)
        write_lines(run_dir, [{"env_steps": 4, "success_rate": seed}], "evaluations.jsonl")
    flags = "--metric=info/height,eval/success_rate", "--x_axis=time", "--band=range"
    finished("plot", "--run_dir=runs", *flags, "--output=p.svg", cwd=tmp_path).succeeds()
    texts = set(ElementTree.parse(tmp_path / "p.svg").getroot().itertext())
    assert {"lift (2 seeds)", "lowest to highest seed", "not every seed"} <= texts
    assert {"info/height", "Success rate, in evaluation", "wall-clock minutes of training"} <= texts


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
