"""A journal and its archive on a small file system that fills up."""

import json
import subprocess
import sys

import pytest

from tests.support import campaign, full_disk, processes


@pytest.mark.parametrize("stride", [7, pytest.param(1, marks=pytest.mark.long)])
def test_a_disk_that_fills_at_any_moment_loses_nothing_and_is_named(tmp_path, stride):
    if subprocess.run([*campaign.UNSHARE, "true"], capture_output=True).returncode:
        pytest.skip("needs permission to make namespaces")
    command = [*campaign.UNSHARE, sys.executable, "-m", full_disk.__name__, tmp_path, stride]
    with processes.Process(*command) as run:
        stops = json.loads(run.succeeds().stdout)
    assert stops.keys() == {"appending", "archiving", "rewriting", "indexing"}
