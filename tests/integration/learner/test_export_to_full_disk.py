"""Exports that run out of room, which a limit on the size of files stands in for."""

import contextlib
import resource
import threading

import pytest

from learner.algorithms import registry
from learner.progress.counters import Progress
from learner.saving import state
from sluice.policy_export import export_policy
from sluice_client.errors import SluiceError
from sluice_core.runs import checkpoints
from tests.support.datasets import SAVED_RUN, export
from tests.support.in_process import task_of
from tests.support.processes import tiny


@pytest.fixture(autouse=True)
def _write_no_bytecode(monkeypatch):
    """Under the limit, Python would leave a module's cached bytecode cut short."""
    monkeypatch.setattr("sys.dont_write_bytecode", True)


@contextlib.contextmanager
def refused_for_want_of_room(room_bytes):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    with pytest.raises(SluiceError, match=r"^Cannot write .*: the disk is full.*\Z"):
        resource.setrlimit(resource.RLIMIT_FSIZE, (room_bytes, limits[1]))
        try:
            yield
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)


@pytest.mark.parametrize(
    ("output", "room_bytes"), [("a.npz", 100), ("a.npz", 25_000), ("a", 40_000), ("a", 300_000)]
)
def test_a_dataset_that_does_not_fit_leaves_nothing(tmp_path, output, room_bytes):
    with refused_for_want_of_room(room_bytes):
        export(SAVED_RUN, tmp_path / output)
    assert not list(tmp_path.iterdir())


def test_a_policy_that_does_not_fit_leaves_nothing(tmp_path, run_dir):
    task = task_of(tiny("sac"))
    run_dir.mkdir()
    folder = state.save(run_dir, task, registry.build(task), Progress(), 0, 0)
    checkpoint = checkpoints.verify(folder)
    largest_file_bytes = max(file.stat().st_size for file in folder.iterdir())
    for room_bytes in (100, largest_file_bytes):  # With the second, the checkpoint can be copied.
        with refused_for_want_of_room(room_bytes):
            export_policy(checkpoint, threading.Event(), onnx=None, saved_model=tmp_path / "policy")
    assert list(tmp_path.iterdir()) == [run_dir]
