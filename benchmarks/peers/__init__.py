"""Runs the tools that Sluice is compared with, each through a script in this folder."""

import contextlib
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

_HERE = Path(__file__).parent
_VENV = Path(os.environ.get("SLUICE_PEERS", _HERE.parent.parent / ".venv-peers")).resolve()


def command(script: str, *arguments: object) -> list[str]:
    """The command line that runs a script.

    TF-Agents is already in Sluice's virtual environment. The other tools get one of their own,
    which the first call installs.
    """
    python = sys.executable if script == "tf_agents_example" else _install()
    return [python, "-P", str(_HERE / f"{script}.py"), *map(str, arguments)]


def run(script: str, *arguments: object, **environment: str) -> list[dict[str, Any]]:
    """Runs a script to its end and returns the JSON lines that it printed, or exits if it fails."""
    with tempfile.TemporaryDirectory() as scratch:  # MuJoCo leaves a log where it runs.
        done = subprocess.run(
            command(script, *arguments),
            capture_output=True,
            text=True,
            cwd=scratch,
            env=os.environ | environment,
        )
    if done.returncode:
        sys.exit(done.stderr)
    return [json.loads(line) for line in done.stdout.splitlines() if line.startswith("{")]


@contextlib.contextmanager
def conversation(script: str, *arguments: object) -> Iterator[Callable[[str], dict[str, Any]]]:
    """Runs a script, and yields a function that sends it a line and returns its JSON answer."""
    pipe = subprocess.PIPE
    with subprocess.Popen(command(script, *arguments), stdin=pipe, stdout=pipe, text=True) as peer:

        def ask(line: str) -> dict[str, Any]:
            assert peer.stdin is not None and peer.stdout is not None
            print(line, file=peer.stdin, flush=True)
            for answer in peer.stdout:
                if answer.startswith("{"):
                    return json.loads(answer)
            sys.exit(f"{script} has failed.")

        yield ask


def _install() -> str:
    """Brings the peers' virtual environment up to date, and returns the path of its Python."""
    requirements = _HERE / "requirements.txt"
    wanted = requirements.read_text()
    installed = _VENV / "installed"
    if not installed.exists() or installed.read_text() != wanted:
        print(f"Installing the peers into {_VENV}.", file=sys.stderr)
        subprocess.run([sys.executable, "-m", "venv", _VENV], check=True)
        subprocess.run([_VENV / "bin/pip", "install", "--quiet", "-r", requirements], check=True)
        installed.write_text(wanted)
    return str(_VENV / "bin/python")
