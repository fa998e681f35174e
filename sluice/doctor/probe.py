"""Runs a check in another Python, because a broken TensorFlow can abort the process it is in."""

import json
import subprocess
import sys
from typing import Any

from sluice_client.errors import SluiceError
from sluice_client.waiting import Wait

_STOP_CHECK_SECONDS = 0.2


class ProbeFailed(SluiceError):
    """The probe's process has failed. The message is its exit code and its last line of errors."""


def run(program: str, wait: Wait, *arguments: str) -> Any:
    """Runs Python source, and returns the JSON value of the last line that it prints.

    It blocks until the process ends, or until `wait` raises, which kills the process.

    Raises:
        ProbeFailed: If the process fails.
    """
    with subprocess.Popen(
        [sys.executable, "-P", "-c", program, *arguments],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        errors="replace",
    ) as process:
        try:
            output, errors = _await_output(process, wait)
        finally:
            process.kill()
    if process.returncode != 0:
        last_line = errors.strip().rpartition("\n")[2]
        raise ProbeFailed(f"exit code {process.returncode}: {last_line}")
    return json.loads(output.splitlines()[-1])


def _await_output(process: subprocess.Popen[str], wait: Wait) -> tuple[str, str]:
    while True:
        try:
            return process.communicate(timeout=_STOP_CHECK_SECONDS)
        except subprocess.TimeoutExpired:
            wait.check()
