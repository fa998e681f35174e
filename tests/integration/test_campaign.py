"""Fault campaigns with one fault of each kind."""

import json
import subprocess
import sys

import pytest

from tests.support import campaign, processes
from tests.support.campaign.scripts import Scripts
from tests.support.campaign.training import Training

FAULTS_OF_STORAGE = ["cut_power", "fill_disk", "interrupt_rewrite"]
# The faults of `scripts` are shared out between the storages, to keep the usual tests short.
OTHER_FAULTS = [kind for kind in Scripts.WEIGHTS if kind not in FAULTS_OF_STORAGE]


@pytest.mark.parametrize(
    ("subject", "storage", "kinds"),
    [
        ("scripts", "memory", [*OTHER_FAULTS, "cut_power"]),
        ("scripts", "disk", FAULTS_OF_STORAGE),
        pytest.param("training", "memory", list(Training.WEIGHTS), marks=pytest.mark.long),
        pytest.param("training", "disk", list(Training.WEIGHTS), marks=pytest.mark.long),
    ],
)
def test_a_short_fault_campaign_loses_and_doubles_nothing(subject, storage, kinds):
    if subprocess.run([*campaign.UNSHARE, "true"], capture_output=True).returncode:
        pytest.skip("needs permission to make namespaces")
    flags = [f"--subject={subject}", f"--storage={storage}", f"--kinds={','.join(kinds)}"]
    with processes.Process(sys.executable, "-m", campaign.__name__, *flags) as run:
        assert run.popen.wait(2 * processes.PATIENCE_SECONDS) == 0
    summary = json.loads(run.stdout)
    assert summary["faults"] == dict.fromkeys(kinds, 1)
    assert (summary["archive_files"] > 1) == (storage == "disk")
