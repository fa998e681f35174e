"""`sluice inspect` finds damage in every part of a run folder."""

import shutil

import pytest

from sluice.inspection import inspect_run
from sluice_core.runs import checkpoints, storage
from tests.released.readings import DATA


@pytest.fixture
def run(tmp_path):
    """A copy of a finished run that has a best checkpoint."""
    return shutil.copytree(DATA / "sac", tmp_path / "run")


@pytest.mark.parametrize("is_earlier_best", [False, True])
def test_any_file_that_a_resume_or_an_evaluation_reads_is_reported_if_cut_short(
    run, is_earlier_best
):
    [best] = checkpoints.best_paths(run)
    if is_earlier_best:
        best.rename(best.with_name(f"earlier-{best.name}"))
    shutil.copy(run / "resolved_config.yaml", run / "replay/server_config.yaml")
    assert inspect_run(run)["ok"]
    patterns = ("*.json", "*.npz", "*.onnx", "*.segment", "*.yaml")
    for path in [path for pattern in patterns for path in run.rglob(pattern)]:
        whole = path.read_bytes()
        path.write_bytes(whole[:5])
        report = inspect_run(run)
        path.write_bytes(whole)
        assert not report["ok"], path
        assert str(path) in report["problems"][0]


def test_a_best_checkpoint_without_its_evaluation_is_reported(run):
    [best] = checkpoints.best_paths(run)
    (best / "evaluation.json").unlink()
    assert "evaluation.json cannot be read" in inspect_run(run)["problems"][0]


def test_whatever_was_set_aside_is_listed(run):
    damaged = [
        checkpoints.best_paths(run)[0],
        checkpoints.paths(run)[0],
        run / "learner.json",
        run / "replay/run.json",
        run / "replay/journal/index.json",
    ]
    kept = [str(storage.set_aside(path)) for path in damaged]
    assert inspect_run(run)["set_aside"] == sorted(kept)
