"""The example of distributed DQN, with the server that its docstring asks for."""

import os
import re
import runpy
import shlex
import signal
import subprocess
import sys
from contextlib import contextmanager, suppress
from pathlib import Path

import torch

from sluice_client import Buffer, Weights
from tests.support.server_command import Server

EXAMPLE = Path(__file__).resolve().parents[2] / "examples/torch_dqn.py"
PATIENCE_SECONDS = 600
VERSION_AT_KILL = 8  # It is published at update 700, and the first evaluation is at 1,000.


@contextmanager
def running_example(address, log):
    """Runs it in a process group of its own, so that no actor outlasts a failed test."""
    with log.open("w") as output:
        command = [sys.executable, EXAMPLE, address]
        process = subprocess.Popen(command, stdout=output, stderr=output, start_new_session=True)
    try:
        yield process
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
        print(log.read_text())


def test_it_reaches_475_although_the_server_is_killed_in_the_middle(tmp_path):
    example = runpy.run_path(str(EXAMPLE))
    [buffer_flag] = [word for word in shlex.split(example["__doc__"]) if word.startswith("--set")]
    log = tmp_path / "example.log"
    with Server(tmp_path / "run") as server:
        server.stop()
        server.start(buffer_flag)
        with running_example(server.address, log) as process, Weights(server.address) as weights:
            assert weights.latest(VERSION_AT_KILL - 1, timeout_seconds=PATIENCE_SECONDS)
            server.kill()
            assert process.poll() is None
            server.start(buffer_flag)
            assert process.wait(PATIENCE_SECONDS) == 0
            version, arrays = weights.latest()
        with Buffer(server.address, name=example["BUFFER"]) as buffer:
            rows = len(buffer)

    *_, (updates, mean_return) = re.findall(r"update (\d+): mean return (\S+)", log.read_text())
    assert float(mean_return) >= 475
    assert version == 1 + int(updates) // example["UPDATES_PER_PUBLISH"] > VERSION_AT_KILL
    assert rows > int(updates)  # The actors went on too, at two steps for each update.
    network = example["QNetwork"]()
    network.load_state_dict({key: torch.tensor(array) for key, array in arrays.items()})
    assert example["evaluate"](network) > 400
