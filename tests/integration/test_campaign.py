"""A fault campaign with one fault of each kind."""

import json
import subprocess
import sys

import pytest

from tests.support import campaign, processes
from tests.support.campaign.scripts import Scripts
from tests.support.campaign.training import Training


@pytest.mark.parametrize(
    ("name", "subject"),
    [pytest.param("training", Training, marks=pytest.mark.long), ("scripts", Scripts)],
)
def test_a_short_fault_campaign_loses_and_doubles_nothing(name, subject):
    if subprocess.run([*campaign.UNSHARE, "true"], capture_output=True).returncode:
        pytest.skip("needs permission to make namespaces")
    with processes.Process(sys.executable, "-m", campaign.__name__, f"--subject={name}") as run:
        assert run.popen.wait(2 * processes.PATIENCE_SECONDS) == 0
    assert json.loads(run.stdout)["faults"] == dict.fromkeys(subject.WEIGHTS, 1)
