"""Runs the tools that Sluice is compared with, each through a module in this folder."""

import contextlib
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

_HERE = Path(__file__).parent
_ROOT = _HERE.parent.parent
_VENV = Path(os.environ.get("SLUICE_PEERS", _ROOT / ".venv-peers")).resolve()
_ENDING_SECONDS = 3
# These run in Sluice's own virtual environment, which has Reverb and TF-Agents.
_IN_OWN_VENV = ("tf_agents_example", "reverb_remote", "sluice_remote")


class Conversation:
    """A running script, which answers each line of its input with a line of JSON."""

    def __init__(self, script: str, process: subprocess.Popen) -> None:
        self._script = script
        self._process = process

    def send(self, line: object) -> None:
        """Gives the script a line, without waiting for its answer."""
        print(line, file=self._process.stdin, flush=True)

    def receive(self) -> dict[str, Any]:
        """Waits for the script's next line of JSON, and exits if the script ends first."""
        assert self._process.stdout is not None
        for answer in self._process.stdout:
            if answer.startswith("{"):
                return json.loads(answer)
        sys.exit(f"{self._script} has failed.")

    def ask(self, line: object) -> dict[str, Any]:
        """Sends a line, and waits for its answer."""
        self.send(line)
        return self.receive()


def run(script: str, *arguments: object, **environment: str) -> list[dict[str, Any]]:
    """Runs a script to its end and returns the JSON lines that it printed, or exits if it fails."""
    with tempfile.TemporaryDirectory() as scratch:  # MuJoCo leaves a log where it runs.
        done = subprocess.run(
            _command(script, *arguments),
            capture_output=True,
            text=True,
            cwd=scratch,
            env=os.environ | {"PYTHONPATH": str(_ROOT)} | environment,
        )
    if done.returncode:
        sys.exit(done.stderr)
    return [json.loads(line) for line in done.stdout.splitlines() if line.startswith("{")]


@contextlib.contextmanager
def conversation(script: str, *arguments: object) -> Iterator[Conversation]:
    """Starts a script, and ends it when the context ends."""
    command = _command(script, *arguments)
    pipe = subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True, cwd=_ROOT) as process:
        try:
            yield Conversation(script, process)
        finally:
            assert process.stdin is not None
            process.stdin.close()  # A script ends with its input.
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(_ENDING_SECONDS)
            process.kill()


def _command(script: str, *arguments: object) -> list[str]:
    python = sys.executable if script in _IN_OWN_VENV else _install()
    return [python, "-m", f"{__name__}.{script}", *map(str, arguments)]


def _install() -> str:
    """Brings the peers' virtual environment up to date, and returns the path of its Python."""
    requirements = _HERE / "requirements.txt"
    wanted = requirements.read_text()
    installed = _VENV / "installed"
    if not installed.exists() or installed.read_text() != wanted:
        print(f"Installing the peers into {_VENV}.", file=sys.stderr)
        subprocess.run([sys.executable, "-m", "venv", _VENV], check=True)
        packages = ["-r", str(requirements), "-e", str(_ROOT / "client")]
        subprocess.run([_VENV / "bin/pip", "install", "--quiet", *packages], check=True)
        installed.write_text(wanted)
    return str(_VENV / "bin/python")
