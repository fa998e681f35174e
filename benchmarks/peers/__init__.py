"""Other people's tools, each run by a script of its own."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

_HERE = Path(__file__).parent
_VENV = Path(os.environ.get("SLUICE_PEERS", _HERE.parent.parent / ".venv-peers")).resolve()


def command(script: str, *arguments: object) -> list[str]:
    """TF-Agents is already in Sluice's environment. The others get one, made on first use."""
    python = sys.executable if script == "tf_agents_example" else _install()
    return [python, "-P", str(_HERE / f"{script}.py"), *map(str, arguments)]


def run(script: str, *arguments: object, **environment: str) -> list[dict[str, Any]]:
    """The lines of JSON that it printed."""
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


def _install() -> str:
    wanted, installed = (_HERE / "requirements.txt").read_text(), _VENV / "installed"
    if not installed.exists() or installed.read_text() != wanted:
        print(f"Installing the peers into {_VENV}.", file=sys.stderr)
        subprocess.run([sys.executable, "-m", "venv", _VENV], check=True)
        install = [_VENV / "bin/pip", "install", "--quiet", "-r", _HERE / "requirements.txt"]
        subprocess.run(install, check=True)
        installed.write_text(wanted)
    return str(_VENV / "bin/python")
