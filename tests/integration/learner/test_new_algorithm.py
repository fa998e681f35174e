"""Adding an algorithm takes two new files, and no change to any other."""

import json
import shutil

from tests.support import processes
from tests.support.processes import ROOT, finished

TOY = ROOT / "tests/support/toy_algorithm"
PACKAGES = ("actors", "learner", "replay_server", "sluice", "sluice_core")
NO_BYTECODE = shutil.ignore_patterns("__pycache__")


def copy_without_replacing(source, destination):
    with open(source, "rb") as original, open(destination, "xb") as copy:
        shutil.copyfileobj(original, copy)


def test_an_algorithm_added_as_new_files_learns_and_is_evaluated(tmp_path, run_dir):
    source = tmp_path / "source"
    for package in PACKAGES:
        shutil.copytree(ROOT / package, source / package, ignore=NO_BYTECODE)
    shutil.copytree(
        TOY, source, ignore=NO_BYTECODE, copy_function=copy_without_replacing, dirs_exist_ok=True
    )

    def sluice_in_copy(*arguments):
        return finished(*arguments, cwd=source, env={"PYTHONPATH": str(source)}).succeeds()

    sluice_in_copy("train", "--config=q_learning.yaml", f"--run_dir={run_dir}")
    evaluation = sluice_in_copy("eval", f"--run_dir={run_dir}", "--episodes=1", "--json")

    metrics = processes.metrics(run_dir)
    assert metrics[0]["mean_return"] < -10  # Acting at random gives about -15.
    assert metrics[-1]["q_loss"] < 0.1
    assert json.loads(evaluation.stdout)["mean_return"] == -5
