"""`sluice export-replay` as a process, and beside a live server."""

import shutil
import signal
import sys

import minari
import numpy as np
import pytest

from sluice import ReplayServer
from tests.support import processes, steps
from tests.support.datasets import (
    SAVED_RUN,
    export,
    outline,
    sampled,
    write_journal,
)
from tests.support.processes import (
    Process,
    finished,
)


def test_trajectories_export_from_a_live_server(tmp_path, run_dir):
    calls = steps.episodes([2, 2, 3, 2])
    calls[4] = calls[4]._replace(discount=np.float32(0))
    calls[11] = calls[11]._replace(discount=np.float32(0))
    with ReplayServer({}, run_dir=run_dir) as server:
        # The script resets its third episode early, and ends before the last boundary.
        steps.write(server, calls[:8] + calls[10:12], flush_interval=3)
        arrays = export(run_dir, tmp_path / "steps.npz")
        dataset = export(run_dir, tmp_path / "steps")
    assert outline(arrays) == "0>1 1>2L 3>4 4>5T 6>7LU 10>11 11>11T"
    assert arrays["actions"][:, 0].tolist() == [0, 1, 3, 4, 6, 10, 11]
    assert (arrays["rewards"] * -2 == arrays["infos/policy_info/log_probability"]).all()
    assert [e.observations["number"].tolist() for e in dataset][:2] == [[0, 1, 2], [3, 4, 5]]
    assert dataset[1].observations["pixels"][:, 0, 0].tolist() == [3, 4, 5]


@pytest.fixture(scope="module")
def large_run(tmp_path_factory):
    """400 MB in two episodes, both open from the first row to the last."""
    run_dir = tmp_path_factory.mktemp("large") / "run"

    def fill(columns):
        columns["observation"][..., 0] = np.arange(10_000)[:, None] % 251

    write_journal(
        run_dir, sampled("large", "scalar"), ["rr"] + ["ss"] * 9_999, fill, calls_a_message=50
    )
    yield run_dir
    shutil.rmtree(run_dir.parent)


def test_a_large_export_needs_little_memory_and_ctrl_c_or_a_full_disk_leaves_nothing(large_run):
    folder = large_run.parent / "out"
    arguments = ("export-replay", f"--run_dir={large_run}", f"--output={folder}/steps")
    with processes.sluice(*arguments) as process:
        processes.until(lambda: list(folder.glob(".staging-*")), "the export to begin")
        process.popen.send_signal(signal.SIGINT)
        assert process.wait() == 130 and not list(folder.iterdir())
    small = ("export-replay", f"--run_dir={SAVED_RUN}", f"--output={folder}/steps")
    with Process("prlimit", "--fsize=100000", processes.SLUICE, *small) as process:
        assert process.wait() == 3 and "the disk is full" in process.output
        assert not list(folder.iterdir())
    measure = (
        "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True);"
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    with Process(sys.executable, "-c", measure, processes.SLUICE, *arguments) as process:
        assert int(process.succeeds().stdout.split()[-1]) < 300_000
    dataset = minari.MinariDataset(folder / "steps/data")
    assert dataset.total_episodes == 2
    assert (dataset[1].observations[:, 0] == np.arange(10_000) % 251).all()


def test_an_export_never_overwrites(tmp_path):
    (tmp_path / "steps.npz").write_text("mine")
    process = finished("export-replay", f"--run_dir={SAVED_RUN}", f"--output={tmp_path}/steps.npz")
    assert process.wait() == 2 and "exists already" in process.output
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


def test_a_missing_extra_is_named(tmp_path):
    script = "import sys; sys.modules['minari'] = None; from sluice.command import main; main()"
    arguments = ("export-replay", f"--run_dir={SAVED_RUN}", f"--output={tmp_path}/steps")
    with Process(sys.executable, "-c", script, *arguments) as process:
        assert process.wait() == 2 and "sluice-rl[minari]" in process.output
