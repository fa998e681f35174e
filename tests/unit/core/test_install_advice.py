"""The commands that errors advise work in the environment that they are given for."""

import importlib.util
import os
import shlex
import shutil
import subprocess
import sys

import pytest

from sluice.doctor import gpu
from sluice_core import install_advice
from tests.support.processes import ROOT

CUDA = "tensorflow[and-cuda]"
# It makes an environment's files, and logs each call.
MOCK_UV = """#!/bin/sh
echo "$@" >>uv.log
mkdir -p .venv/bin && cp /bin/true .venv/bin/python
"""


@pytest.fixture
def checkout(tmp_path, monkeypatch):
    """A checkout that `scripts/setup` has set up with a mock uv, and whose Python this seems."""
    checkout = tmp_path / "my checkout"
    (checkout / "scripts").mkdir(parents=True)
    for name in ("scripts/setup", "setup.py", "constraints.txt"):
        shutil.copy(ROOT / name, checkout / name)
    (tmp_path / "uv").write_text(MOCK_UV)
    (tmp_path / "uv").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    monkeypatch.setattr(sys, "prefix", str(checkout / ".venv"))
    subprocess.run([checkout / "scripts/setup"], check=True)
    return checkout


def last_install(checkout):
    """The arguments of the last call to uv. The log is then emptied."""
    log = checkout / "uv.log"
    arguments = log.read_text().splitlines()[-1].split()
    log.write_text("")
    return arguments


def test_the_doctors_advice_adds_cuda_to_a_checkout_and_later_setups_keep_it(checkout, monkeypatch):
    assert CUDA not in last_install(checkout)
    monkeypatch.setattr(gpu, "unmet_requirements", lambda *_: {"nvidia-cublas-cu12": "missing"})
    _, advice, _ = gpu.examine("gpu", gpu_names=[]).fix.split("`")
    subprocess.run(advice, shell=True, check=True, cwd="/")
    assert CUDA in last_install(checkout)

    (checkout / "constraints.txt").write_text("# Other pins.\n")
    subprocess.run([checkout / "scripts/setup"], check=True)
    assert CUDA in last_install(checkout)


def test_setup_refuses_an_option_that_it_does_not_know(checkout):
    result = subprocess.run([checkout / "scripts/setup", "--gpu"], capture_output=True, text=True)
    assert result.returncode == 2 and "[--cuda]" in result.stderr


@pytest.mark.parametrize(
    ("has_pip", "has_uv", "start"),
    [
        (True, True, "PYTHON -m pip install"),
        (False, True, "uv pip install --python PYTHON"),
        (False, False, "PYTHON -m ensurepip && PYTHON -m pip install"),
    ],
)
def test_outside_a_checkout_the_advice_uses_an_installer_that_is_there(
    tmp_path, monkeypatch, has_pip, has_uv, start
):
    with monkeypatch.context() as patch:
        patch.setattr(sys, "prefix", str(tmp_path / "env"))
        patch.setattr(importlib.util, "find_spec", lambda name: has_pip or None)
        patch.setattr(shutil, "which", lambda name: has_uv or None)
        advice = install_advice.for_cuda()
    start = start.replace("PYTHON", shlex.quote(sys.executable))
    assert advice == f"{start} '{CUDA}==2.15.1'"
