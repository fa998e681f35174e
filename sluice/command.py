"""The `sluice` command, which finds the subcommand that its first argument names and runs it.

It imports little until then, so that `sluice --help` answers at once.
"""

import difflib
import importlib.metadata
import signal
import sys
from typing import TYPE_CHECKING

from .shadowing import unshadowed

if TYPE_CHECKING:
    from sluice_core.processes.cli import Command

_USAGE_ERROR = 2

# What `sluice --help` says of each subcommand. `_import_command` says where each is.
COMMANDS = {
    "train": "Train on this machine, with a server, actors and a learner",
    "eval": "Report the mean return of a run's latest checkpoint",
    "status": "Show the tables, actors and learner of a server",
    "tune": "Change the flush interval of a live run's actors",
    "inspect": "Check a run folder, with no server",
    "export": "Write a run's policy as ONNX or a SavedModel",
    "plot": "Plot the metrics of runs, with the seeds of a config as one curve",
    "export-replay": "Write saved replay as a Minari or NumPy dataset",
    "import-replay": "Fill replay from a Minari or NumPy dataset",
    "slurm": "Submit a run to Slurm",
    "doctor": "Check this machine and a server, and say how to fix each fault",
    "health": "Exit 0 if a server has restored its replay and is serving",
    "server": "Run a replay server",
    "actors": "Run actors",
    "learner": "Run a learner",
}
_SERVER_IMAGE_COMMANDS = ("server", "health", "status", "tune", "inspect", "export-replay")


def main() -> None:
    """Runs the command line in `sys.argv`. A subcommand ends the process, and so never returns."""
    name, *arguments = sys.argv[1:] or [""]
    if name in ("-h", "--help", "help"):
        print(_usage())
        return
    if name == "--version":
        print(importlib.metadata.version("sluice-rl"))
        return
    if name not in COMMANDS:
        print(_unknown_command_message(name), file=sys.stderr)
        sys.exit(_USAGE_ERROR)
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # There is nothing to save while importing.
    from sluice_core.processes import cli

    if name not in _SERVER_IMAGE_COMMANDS:
        _exit_if_server_image(name)
    with unshadowed():
        command = _import_command(name)
    cli.main(f"sluice {name}", command, arguments)


def _exit_if_server_image(name: str) -> None:
    """Refuses a command before it is imported, since the import itself would fail there."""
    from sluice_client.errors import ConfigError
    from sluice_core.server_image import require_full_installation

    try:
        require_full_installation(f"`sluice {name}`")
    except ConfigError as error:
        print(error, file=sys.stderr)
        sys.exit(error.exit_code)


def _usage() -> str:
    listing = "\n".join(f"  {name:15}{summary}" for name, summary in COMMANDS.items())
    return f"Usage: sluice COMMAND [flags]\n\n{listing}\n\n`sluice COMMAND --help` lists its flags."


def _unknown_command_message(name: str) -> str:
    problem = f"{name!r} is not a command." if name else "Give a command."
    similar = difflib.get_close_matches(name, COMMANDS, n=1)
    if similar:
        return f"{problem} Did you mean {similar[0]}?"
    return f"{problem} \n{_usage()}"


def _import_command(name: str) -> "Command":
    """Imports only the command that is to run, so that the others cost it no time."""
    match name:
        case "train":
            from .commands.train import COMMAND
        case "eval":
            from .commands.evaluate import COMMAND
        case "status":
            from .commands.status import COMMAND
        case "tune":
            from .commands.tune import COMMAND
        case "inspect":
            from .commands.inspect import COMMAND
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
        case _:
            raise AssertionError(f"{name} is in COMMANDS, but has no case here.")
    return COMMAND
