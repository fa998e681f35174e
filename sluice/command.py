"""The `sluice` command."""

import difflib
import importlib.metadata
import signal
import sys
from typing import TYPE_CHECKING

from .shadowing import unshadowed

if TYPE_CHECKING:
    from sluice_core.processes.cli import Command

COMMANDS = {
    "train": "Train on this machine, with a server, actors and a learner",
    "eval": "Report the mean return of a run's latest checkpoint",
    "status": "Show the tables, actors and learner of a server",
    "inspect": "Check a run folder, with no server",
    "export": "Write a run's policy as ONNX or a SavedModel",
    "plot": "Plot the return and throughput of runs",
    "export-replay": "Write saved replay as a Minari or NumPy dataset",
    "import-replay": "Fill replay from a Minari or NumPy dataset",
    "slurm": "Submit a run to Slurm",
    "doctor": "Check this machine and a server, and say how to fix each fault",
    "health": "Exit 0 if a server has restored its replay and is serving",
    "server": "Run a replay server",
    "actors": "Run actors",
    "learner": "Run a learner",
}


def _usage() -> str:
    lines = [f"  {name:15}{summary}" for name, summary in COMMANDS.items()]
    return "\n".join(
        [
            "Usage: sluice COMMAND [flags]",
            "",
            *lines,
            "",
            "`sluice COMMAND --help` lists its flags.",
        ]
    )


def main() -> None:
    name, *arguments = sys.argv[1:] or [""]
    if name in ("-h", "--help", "help"):
        print(_usage())
        return
    if name == "--version":
        print(importlib.metadata.version("sluice-rl"))
        return
    if name not in COMMANDS:
        close = difflib.get_close_matches(name, COMMANDS, n=1)
        problem = f"{name!r} is not a command. " if name else "Give a command. "
        print(
            problem + (f"Did you mean {close[0]}?" if close else f"\n{_usage()}"), file=sys.stderr
        )
        sys.exit(2)
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # There is nothing to save while importing.
    from sluice_core.processes import cli

    with unshadowed():
        command = _import_command(name)
    cli.main(f"sluice {name}", command, arguments)


def _import_command(name: str) -> "Command":
    """Imports only the command that is to run, so that the others cost it no time."""
    match name:
        case "train":
            from .commands.train import COMMAND
        case "eval":
            from .commands.evaluate import COMMAND
        case "status":
            from .commands.status import COMMAND
        case "inspect":
            from .commands.inspection import COMMAND
        case "export":
            from .commands.export import COMMAND
        case "plot":
            from .commands.plot import COMMAND
        case "export-replay":
            from .commands.export_replay import COMMAND
        case "import-replay":
            from .commands.import_replay import COMMAND
        case "slurm":
            from .commands.slurm import COMMAND
        case "doctor":
            from .commands.doctor import COMMAND
        case "health":
            from .commands.health import COMMAND
        case "server":
            from replay_server.command import COMMAND
        case "actors":
            from actors.command import COMMAND
        case "learner":
            from learner.command import COMMAND
    return COMMAND
